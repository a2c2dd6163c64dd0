import json
import re

import pytest
from processes import ROOT, python

pytestmark = pytest.mark.process

TINY_GPT = [ROOT / "examples/train_gpt.py", "--width=32", "--context=16", "--steps=30"]


def losses(run):
    assert run.returncode == 0, run.stderr
    return [float(n) for n in re.search(r"paddle_fused +(\S+) +(\S+)", run.stdout).groups()]


def test_gpt_learns_as_stock_paddle_does(device):
    run = python(*TINY_GPT, "--device", device)
    first, last = losses(run)
    assert last < first - 0.5
    assert "The losses agree" in run.stdout


def test_gpt_ends_at_the_same_loss_in_fp8(device):
    run = python(
        *TINY_GPT,
        "--width=64",
        "--steps=300",
        "--precision=fp8",
        "--device",
        device,
        OMP_NUM_THREADS="1",
    )
    exact = float(re.search(r"stock Paddle +\S+ +(\S+)", run.stdout)[1])
    assert 0 < abs(losses(run)[1] - exact) < 0.02 * exact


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


def test_a_gpt2_checkpoint_is_quantised(tmp_path, rng):
    from safetensors.numpy import save_file

    width, characters = 32, [chr(code) for code in range(32, 127)]
    config = {
        "n_embd": width,
        "n_head": 2,
        "n_layer": 1,
        "n_positions": 1024,
        "vocab_size": len(characters),
    }
    model = {"type": "BPE", "vocab": {c: i for i, c in enumerate(characters)}, "merges": []}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": model}))
    shapes = {"wte.weight": (len(characters), width), "wpe.weight": (1024, width)}
    for name in ("ln_f", "h.0.ln_1", "h.0.ln_2"):
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    for name, (fan_in, fan_out) in {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }.items():
        shapes |= {
            f"h.0.{name}.weight": (fan_in * width, fan_out * width),
            f"h.0.{name}.bias": (fan_out * width,),
        }
    save_file(
        {name: rng.standard_normal(shape, "f") / 2 for name, shape in shapes.items()},
        tmp_path / "model.safetensors",
    )
    run = python(ROOT / "examples/quantize_gpt2.py", tmp_path, "--device=cpu")
    assert run.returncode == 0, run.stderr
    exact, *others = map(float, re.findall(r"^\w+ +(\d\S+) .* MB$", run.stdout, re.MULTILINE))
    assert len(others) >= 2 and all(0 < abs(other / exact - 1) < 0.05 for other in others)
