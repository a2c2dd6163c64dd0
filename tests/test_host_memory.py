"""Large results on the CPU reuse the memory of earlier ones."""

import numpy as np
import paddle
import pytest

import paddle_fused as pf

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.unguarded]
MEBIBYTE = 2**20


def test_memory_is_reused_only_once_its_views_are_gone():
    view = pf.full([3 * MEBIBYTE], 1, "uint8").reshape([3, -1])
    other = pf.full([3 * MEBIBYTE], 2, "uint8")
    np.testing.assert_array_equal(view.numpy(), 1)
    address = other.data_ptr()
    del other
    assert pf.full([3 * MEBIBYTE - 5], 3, "uint8").data_ptr() == address


def test_idle_memory_is_bounded():
    def allocated():
        return paddle.base.core.host_memory_stat_current_value("Allocated", 0)

    before = allocated()
    results = [pf.full([size * MEBIBYTE], 0, "uint8") for size in range(20, 120, 10)]
    assert allocated() - before > 300 * MEBIBYTE
    results.clear()
    assert allocated() - before <= 256 * MEBIBYTE
