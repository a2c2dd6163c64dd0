"""What an earlier release saved still opens, and gives the same results. Never edit those files."""

from pathlib import Path

import numpy as np
import paddle
import pytest
from quantization import MODES
from tensors import assert_close, tensor

import paddle_fused as pf

FOLDERS = sorted((Path(__file__).parent / "stored").glob("*-paddle-*"))
CHECKPOINTS = [path for folder in FOLDERS for path in sorted(folder.glob("*.pdparams"))]


@pytest.mark.usefixtures("on_cpu")
def test_saved_programs():
    """Paddle's own format for them differs between its major versions."""
    folders = [folder for folder in FOLDERS if folder.name.endswith(f"-{paddle.version.major}")]
    assert folders
    for folder in folders:
        results = np.load(folder / "results.npz")
        program = paddle.jit.load(str(folder / "program"))
        assert_close(program(tensor(results["x"])), results["program"], "float32", scale=4)


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_quantised_checkpoints(path):
    if path.stem not in MODES:
        pytest.skip("FP8 needs Paddle 3")
    results = np.load(path.parent / "results.npz")
    layer = pf.QuantLinear(8, 5, path.stem)
    assert layer.set_state_dict(paddle.load(str(path))) == ([], [])
    assert_close(layer(tensor(results["x"])), results[path.stem], "float32")
