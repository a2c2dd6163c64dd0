"""Prints what this build is for, and checks each family of operators on a device."""

from __future__ import annotations

import argparse
import random
import sys
from collections.abc import Callable

import numpy as np
import paddle

import paddle_fused as pf
from paddle_fused._compat import IS_PADDLE_2
from paddle_fused._library import build_info

Pairs = list[tuple[paddle.Tensor, np.ndarray]]  # of a result and its right value

# Small integers, which every type holds and every product sums exactly. Importing numpy.random
# after paddlepaddle-gpu 2.6.2 can end the process, since that replaces parts of zlib.
_X, _Y, _DY = np.reshape(random.Random(0).choices([-1.0, 0.0, 1.0], k=3 * 48 * 48), (3, 48, 48))


def _tensor(values: np.ndarray, dtype: str = "float32") -> paddle.Tensor:
    return paddle.to_tensor(values.astype(dtype))


def _with_gradient(
    call: Callable[[paddle.Tensor], paddle.Tensor], dtype: str, out: np.ndarray, dx: np.ndarray
) -> Pairs:
    x = _tensor(_X, dtype)
    x.stop_gradient = False
    result = call(x)
    return [(result, out), (paddle.grad(result, x, _tensor(_DY, dtype))[0], dx)]


def _linear() -> Pairs:
    weight, z = _tensor(_Y, "float16"), _X @ _Y
    return _with_gradient(
        lambda x: pf.fused_linear(x, weight, activation="relu"),
        "float16",
        z * (z > 0),
        _DY * (z > 0) @ _Y.T,
    )


def _mlp() -> Pairs:
    weight, z = _tensor(_Y), _X @ _Y
    return _with_gradient(
        lambda x: pf.fused_mlp(x, weight, None, weight, None, "relu"),
        "float32",
        z * (z > 0) @ _Y,
        _DY @ _Y.T * (z > 0) @ _Y.T,
    )


def _norm() -> Pairs:
    size = np.sqrt((_X * _X).mean(1, keepdims=True))
    y = _X / size
    dx = (_DY - y * (_DY * y).mean(1, keepdims=True)) / size
    return _with_gradient(lambda x: pf.rms_norm(x, 48, epsilon=0), "float32", y, dx)


def _partial_sum() -> Pairs:
    other = _tensor(_Y)
    return _with_gradient(lambda x: pf.partial_sum([x, other]), "float32", _X + _Y, _DY)


def _elementwise() -> Pairs:
    other = _tensor(_Y).t()
    return _with_gradient(lambda x: pf.multiply(x, other), "float32", _X * _Y.T, _DY * _Y.T)


def _int8() -> Pairs:
    return [(pf.int8_matmul(_tensor(_X, "int8"), _tensor(_Y, "int8")), _X @ _Y.T)]


def _fp8() -> Pairs:
    (a, a_scale), (b, b_scale) = (pf.quantize(_tensor(v), "float8_e4m3fn") for v in (_X, _Y))
    return [(pf.scaled_matmul(a, b, a_scale, b_scale), _X @ _Y.T)]


def _lacks_fp8(device: str) -> bool:
    is_gpu = device.startswith("gpu")
    return IS_PADDLE_2 or (is_gpu and paddle.device.cuda.get_device_capability() < (8, 9))


def _passes(check: Callable[[], Pairs]) -> bool:
    name = check.__name__.removeprefix("_")
    try:
        for result, right in check():
            np.testing.assert_allclose(result.numpy(), right, rtol=1e-4, atol=1e-4)
    except Exception as error:
        print(f"{name}: FAILED: {error}")
        return False
    print(f"{name}: ok")
    return True


def main() -> None:
    parser = argparse.ArgumentParser("python -m paddle_fused", description=__doc__)
    parser.add_argument("--device", default=paddle.get_device(), help="default: %(default)s")
    device = parser.parse_args().device
    print(f"paddle_fused {pf.__version__}")
    print(f"Paddle: {build_info['paddle']}")
    print(f"CUDA: {build_info.get('cuda', 'none, since this Paddle is for the CPU')}")
    print(f"Architectures: {', '.join(build_info.get('architectures', ['none']))}")
    print(f"CPU instruction set: {build_info['cpu_isa']}")
    try:
        paddle.set_device(device)
    except Exception as error:
        sys.exit(f"The device {device} is not available: {error}")
    print(f"Device: {device}")
    passed = [_passes(check) for check in (_linear, _mlp, _norm, _partial_sum, _elementwise, _int8)]
    if _lacks_fp8(device):
        print("fp8: absent, since it needs Paddle 3, and on a GPU compute capability 8.9")
    else:
        passed.append(_passes(_fp8))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
