"""Times each operator beside its peers. Run `python -m benchmarks --help`."""
