"""Rounding to 8 bits in NumPy, and layers that come with their expected results."""

import numpy as np
from tensors import (
    IS_PADDLE_2,
    draw,
    numpy_dtype,
)

import paddle_fused as pf

LARGEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344}
MODES = ["int8", "int8_weight", *([] if IS_PADDLE_2 else ["fp8"])]


def expected_codes(x, code):
    x = x.astype(np.float32)
    scale = np.maximum(
        np.abs(x).max(-1, keepdims=True) / np.float32(LARGEST[code]), np.finfo(np.float32).tiny
    )
    return (np.rint(x / scale) if code == "int8" else x / scale).astype(numpy_dtype(code)), scale


def rounded_rows(x, code):
    q, scale = expected_codes(x, code)
    return q.astype(np.float64) * scale


def quantised_layer(rng, mode, k=40, n=19, activation=None):
    weight, bias = draw(rng, (k, n), "float32", k**-0.5), draw(rng, n, "float32")
    linear = pf.FusedLinear(k, n, transpose_weight=True, activation=activation)
    linear.set_state_dict(
        {"weight": weight.T.astype("float32", order="C"), "bias": bias.astype("float32")}
    )
    code = "float8_e4m3fn" if mode == "fp8" else "int8"
    rounded = rounded_rows(weight.T, code).T

    def expected(x):
        return (x if mode == "int8_weight" else rounded_rows(x, code)) @ rounded + bias

    return pf.QuantLinear.from_linear(linear, mode), rounded, expected
