"""The sum of one window of columns over a list of tensors."""

from __future__ import annotations

from collections.abc import Sequence

import paddle
from paddle import Tensor

from paddle_fused._arguments import as_int, wrong_type, wrong_value
from paddle_fused._compat import graph_primitive
from paddle_fused._operator import Operator

_PARTIAL_SUM = Operator("pf_partial_sum", ("input",), takes_list=True)


@graph_primitive
def partial_sum(input: Sequence[Tensor], start_index: int = 0, length: int = -1) -> Tensor:
    """Returns the sum of `t[..., start_index : start_index + length]` over the tensors `t`.

    A negative `start_index` counts from the end, and a `length` of -1 runs to the end.
    """
    api = "partial_sum"
    if not isinstance(input, list | tuple):
        raise wrong_type(api, "input", "a list of Tensors", type(input))
    if not input:
        raise wrong_value(api, "input is [], but must hold at least one Tensor")
    start_index, length = as_int(api, "start_index", start_index), as_int(api, "length", length)
    return _PARTIAL_SUM.run(api, list(input), f"start_index={start_index};length={length}")[0]


class PartialSum(paddle.nn.Layer):
    """`partial_sum` with a fixed window."""

    def __init__(self, start_index: int = 0, length: int = -1) -> None:
        super().__init__()
        self.start_index = as_int("PartialSum", "start_index", start_index)
        self.length = as_int("PartialSum", "length", length)

    def forward(self, input: Sequence[Tensor]) -> Tensor:
        return partial_sum(input, self.start_index, self.length)

    def extra_repr(self) -> str:
        return f"start_index={self.start_index}, length={self.length}"
