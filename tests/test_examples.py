import re

import pytest
from processes import ROOT, python

TINY_GPT = [ROOT / "examples/train_gpt.py", "--width=32", "--context=16", "--steps=30"]


def losses(run):
    assert run.returncode == 0, run.stderr
    return [float(n) for n in re.search(r"paddle_fused +(\S+) +(\S+)", run.stdout).groups()]


def test_gpt_learns_as_stock_paddle_does(device):
    run = python(*TINY_GPT, "--device", device)
    first, last = losses(run)
    assert last < first - 0.5
    assert "The losses agree" in run.stdout


def test_gpt_reads_text_as_windows_saves_it(tmp_path):
    text = "Größe 大小 размер\n" * 20
    (tmp_path / "clean").write_bytes(text.encode())
    (tmp_path / "windows").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    clean, windows = (
        python(*TINY_GPT, "--device=cpu", tmp_path / name) for name in ("clean", "windows")
    )
    assert losses(clean) == losses(windows)


@pytest.mark.parametrize(
    ("content", "cause"), [("é".encode("utf-16") * 99, "not UTF-8"), (b"short", "5 characters")]
)
def test_gpt_names_what_is_wrong_with_a_file(tmp_path, content, cause):
    (tmp_path / "text").write_bytes(content)
    run = python(*TINY_GPT, tmp_path / "text")
    assert run.returncode == 1 and cause in run.stderr


def test_the_ranker_is_trained_saved_and_served(tmp_path):
    run = python(
        ROOT / "examples/train_static.py", "--device=cpu", "--steps=150", "--output", tmp_path
    )
    assert run.returncode == 0, run.stderr
    assert float(re.search(r"AUC (\S+)", run.stdout)[1]) > 0.8
    assert (tmp_path / "ranker.pdiparams").exists()
