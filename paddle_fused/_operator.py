"""The one way from Python into a compiled operator."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import paddle
from paddle import Tensor

from paddle_fused._arguments import wrong_type
from paddle_fused._compat import (
    dtype_name,
    graph_input_types,
    in_dygraph,
    keep_type_under_sot,
    run_registered,
)
from paddle_fused._library import native

_EagerTensor = paddle.base.core.eager.Tensor
_is_grad_enabled = paddle.is_grad_enabled


@dataclass(frozen=True, slots=True)
class Operator:
    """A PD_BUILD_OP operator and the names of its tensor inputs, of which the last may be None."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    takes_list: bool = False
    inference_name: str | None = None  # a twin that keeps less, for calls that need no gradient

    def __call__(self, api: str, inputs: Sequence[Tensor | None], *attributes: Any) -> list[Tensor]:
        """Runs it or adds it to the graph. `api` is the public function that errors name."""
        eager = in_dygraph()
        accepted = _EagerTensor if eager else graph_input_types()
        roles = ""
        for tensor in inputs:
            if isinstance(tensor, accepted):
                roles += "c" if tensor.stop_gradient else "g"
            elif tensor is None and len(roles) >= len(self.required) and not self.takes_list:
                roles += "-"
            else:
                raise self._not_a_tensor(api, len(roles), tensor)

        name = self.name
        if "g" not in roles or not _is_grad_enabled():
            name = self.inference_name or name
            if eager and (outputs := native.run_direct(name, inputs, (api, roles, *attributes))):
                return outputs
        if "-" in roles:
            absent = (
                _eager_placeholder() if eager else paddle.tensor.fill_constant([0], "float32", 0)
            )
            inputs = [absent if tensor is None else tensor for tensor in inputs]
        if not eager:
            _check(name, inputs, (api, roles, *attributes))
        tensors = [inputs] if self.takes_list else inputs
        return run_registered(name, (*tensors, api, roles, *attributes))

    def _not_a_tensor(self, api: str, index: int, value: object) -> TypeError:
        name = (
            f"{self.required[0]}[{index}]"
            if self.takes_list
            else (self.required + self.optional)[index]
        )
        kind = "a Tensor" if in_dygraph() else "a Tensor of this static graph"
        return wrong_type(api, name, kind, type(value))


def _check(op: str, inputs: Sequence[Any], attributes: tuple[Any, ...]) -> None:
    try:
        native.check(
            op, [x.shape for x in inputs], [dtype_name(x.dtype) for x in inputs], attributes
        )
    except ValueError as error:
        raise keep_type_under_sot(error) from None


@functools.cache
def _eager_placeholder() -> Tensor:
    """Stands in for an absent input: Paddle's optional inputs fail in static training."""
    return paddle.to_tensor([], "float32", paddle.CPUPlace())
