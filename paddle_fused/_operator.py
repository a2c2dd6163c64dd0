"""The one way from Python into a compiled operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import paddle
from paddle import Tensor

from paddle_fused._arguments import wrong_type
from paddle_fused._compat import (
    append_to_graph,
    dtype_name,
    empty_on,
    graph_input_types,
    in_dygraph,
    keep_type_under_sot,
)
from paddle_fused._library import native

_EagerTensor = paddle.base.core.eager.Tensor
_is_grad_enabled = paddle.is_grad_enabled
_record = paddle.base.core.eager._run_custom_op


@dataclass(frozen=True, slots=True)
class Operator:
    """A PD_BUILD_OP operator and the names of its tensor inputs, of which the last may be None."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    takes_list: bool = False
    inference_name: str | None = None  # a twin that keeps less, for calls that need no gradient
    differentiable: bool = True

    def __call__(self, api: str, inputs: Sequence[Tensor | None], options: str) -> list[Tensor]:
        """Runs it or adds it to the graph. `api` is the public function that errors name."""
        eager = in_dygraph()
        accepted: Any = _EagerTensor if eager else graph_input_types()
        roles = ""
        for tensor in inputs:
            if isinstance(tensor, accepted):
                roles += "g" if self.differentiable and not tensor.stop_gradient else "c"
            elif tensor is None and len(roles) >= len(self.required) and not self.takes_list:
                roles += "-"
            else:
                raise self._not_a_tensor(api, len(roles), tensor)

        options = f"api={api};roles={roles};{options}"
        trains = "g" in roles and _is_grad_enabled()
        name = self.name if trains else self.inference_name or self.name
        if eager:
            outputs: list[Tensor] = native.run(name, inputs, options, _record if trains else None)
            return outputs
        if "-" in roles:
            # Paddle's optional inputs fail in static training.
            absent = empty_on(None)
            inputs = [absent if tensor is None else tensor for tensor in inputs]
        _check(name, inputs, options)
        outputs = append_to_graph(name, [inputs] if self.takes_list else inputs, options)
        if not self.differentiable:
            outputs[0].stop_gradient = True
        return outputs

    def _not_a_tensor(self, api: str, index: int, value: object) -> TypeError:
        name = (
            f"{self.required[0]}[{index}]"
            if self.takes_list
            else (self.required + self.optional)[index]
        )
        kind = "a Tensor" if in_dygraph() else "a Tensor of this static graph"
        return wrong_type(api, name, kind, type(value))


def _check(op: str, inputs: Sequence[Any], options: str) -> None:
    try:
        native.check(op, [x.shape for x in inputs], [dtype_name(x.dtype) for x in inputs], options)
    except ValueError as error:
        raise keep_type_under_sot(error) from None
