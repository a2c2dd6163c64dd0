"""What takes a process of its own to see."""

import subprocess
import sys

import paddle
import pytest
from processes import python

pytestmark = pytest.mark.process


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_older_instruction_sets(isa):
    files = [
        "test_norm.py::test_widths",
        "test_linear.py",
        "test_partial_sum.py",
        "test_elementwise.py",
        "test_quantized.py",
        "test_quant_linear.py",
    ]
    run = python("-m", "pytest", "-qx", "-k", "not any_layout", *files, PADDLE_FUSED_CPU_ISA=isa)
    assert run.returncode == 0, run.stdout


@pytest.mark.cuda
def test_the_products_of_gpus_other_than_hopper(device):
    files = [
        "test_quantized.py",
        "test_quant_linear.py",
        "test_fp8_training.py",
        "test_mlp.py::test_enough_tiles_to_fill_a_gpu",
    ]
    run = python("-m", "pytest", "-qx", "--device", device, *files, PADDLE_FUSED_HOPPER="0")
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("earlier", ["os", "paddle", "paddle_fused"])
def test_one_team_of_threads_beside_another_openmp_runtime(earlier, dtype):
    """PyTorch loads its own in this way."""
    program = f"""
import ctypes, os, {earlier}
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
import paddle, paddle_fused
paddle.set_device("cpu")
x, w = paddle.ones([8192, 256], "{dtype}"), paddle.ones([256, 1024], "{dtype}")
before = len(os.listdir("/proc/self/task"))
paddle_fused.fused_linear(x, w, activation="gelu")
print(len(os.listdir("/proc/self/task")) - before)
"""
    run = python("-c", program, OMP_NUM_THREADS="4")
    assert run.stdout.split() == ["3"], run.stderr


def test_an_unknown_instruction_set_is_named():
    run = python("-c", "import paddle_fused", PADDLE_FUSED_CPU_ISA="sse9")
    assert run.returncode == 1 and "sse9" in run.stderr


def test_the_self_check(device):
    run = python("-m", "paddle_fused", "--device", device)
    assert run.returncode == 0 and f"Paddle: {paddle.__version__}" in run.stdout, run.stderr
    assert run.stdout.count(": ok") >= 6


def test_the_self_check_fails_on_a_wrong_result():
    code = "import paddle_fused as pf, paddle_fused.__main__ as m; pf.multiply = pf.add; m.main()"
    run = python("-c", code)
    assert run.returncode == 1 and "elementwise: FAILED" in run.stdout and "norm: ok" in run.stdout


def test_the_self_check_fails_on_a_missing_device():
    run = python("-m", "paddle_fused", "--device", "abacus")
    assert run.returncode == 1 and "abacus is not available" in run.stderr


def test_another_paddle_is_refused_with_the_remedy():
    run = python("-c", "import paddle; paddle.__version__ = '9.9.9'; import paddle_fused")
    assert run.returncode == 1 and "9.9.9" in run.stderr and "-m pip install ." in run.stderr


def test_the_package_imports_from_any_folder(tmp_path):
    code = "import paddle, paddle_fused as pf; print(pf.partial_sum([paddle.ones([1])] * 2).item())"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "2.0", run.stderr
