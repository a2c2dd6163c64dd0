"""What is kept for each shape stays bounded."""

import gc
import re
from pathlib import Path

import numpy as np
import paddle
from tensors import assert_equal, tensor

import paddle_fused as pf

SHAPES = 9000  # more than our tables hold, and cuBLASLt's


def resident_bytes():
    gc.collect()
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def test_memory_is_flat_under_thousands_of_shapes():
    ones = tensor(np.ones(100 * 100))

    def run(first):
        for index in range(first, first + SHAPES):
            m, k, n = 1 + index % 30, 1 + index // 30 % 30, 1 + index // 900
            x, w = (paddle.as_strided(ones, [a, b], [b, 1]) for a, b in [(m, k), (k, n)])
            y = pf.fused_linear(x, w)
            out = pf.partial_sum([pf.add(pf.layer_norm(y, n), y)] * 2)
        assert_equal(out, np.full((m, n), 2 * k))
        return resident_bytes()

    settled = run(0)
    assert run(SHAPES) - settled < 4 << 20
