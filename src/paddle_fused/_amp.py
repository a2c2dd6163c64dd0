"""Mixed precision. `paddle.amp.auto_cast` does not cast the inputs of custom operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle.amp.auto_cast import amp_state

from paddle_fused._compat import dtype_name

_CASTABLE = ("float16", "bfloat16", "float32")
_PRODUCT_NAMES = frozenset(
    {"matmul", "matmul_v2", "linear_v2", "fused_gemm_epilogue", "fused_linear"}
)


def cast_for_product(tensors: Sequence[Any], dtype: str) -> list[Any]:
    """The tensors in `dtype`, or in float32 where `custom_black_list` names a matrix product."""
    state = amp_state()
    if state and not _PRODUCT_NAMES.isdisjoint(state["custom_black_list"] or ()):
        dtype = "float32"

    def cast(tensor: Any) -> Any:
        current = dtype_name(tensor.dtype) if hasattr(tensor, "stop_gradient") else None
        return tensor.astype(dtype) if current in _CASTABLE and current != dtype else tensor

    return [cast(tensor) for tensor in tensors]
