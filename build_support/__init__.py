"""What setup.py needs to compile the operators. Not installed."""
