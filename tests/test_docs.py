"""The Python samples of each page run, in order, as one program."""

import re

import pytest
from processes import ROOT, python
from tensors import IS_PADDLE_2

pytestmark = pytest.mark.process


def samples_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if samples_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples(page, tmp_path):
    samples = [code for code in samples_of(page) if not (IS_PADDLE_2 and "fp8" in code)]
    script = tmp_path / "samples.py"
    script.write_text(f"import os; os.chdir({str(tmp_path)!r})\n" + "\n".join(samples), "utf-8")
    run = python(script)
    assert run.returncode == 0, run.stderr
