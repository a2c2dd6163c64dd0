"""The one way from Python into a compiled operator."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from paddle_fused._arguments import wrong_type
from paddle_fused._compat import (
    append_to_graph,
    as_constant,
    dtype_name,
    empty_on,
    graph_input_types,
    in_dygraph,
    keep_type_under_sot,
)
from paddle_fused._library import native


class Operator:
    """A PD_BUILD_OP operator and the names of its tensor inputs, of which the last may be None."""

    def __init__(
        self,
        name: str,
        required: tuple[str, ...],
        optional: tuple[str, ...] = (),
        *,
        takes_list: bool = False,
        inference_name: str | None = None,  # a twin that keeps less, where no gradient is needed
        differentiable: bool = True,
    ) -> None:
        self.name, self.inference_name = name, inference_name or name
        self.input_names, self.takes_list = required + optional, takes_list
        self.required = sys.maxsize if takes_list else len(required)
        self.differentiable = differentiable
        self.eager = native.eager_function(name, self.inference_name, self.required, differentiable)

    def run(self, api: str, inputs: Sequence[Tensor | None], options: str) -> list[Tensor]:
        """Runs it or adds it to the graph. `api` is the public function that errors name."""
        if not in_dygraph():
            return self._append(api, inputs, options)
        outputs: list[Tensor] | int = self.eager(api, inputs, options)
        if isinstance(outputs, int):
            raise self._not_a_tensor(api, outputs, inputs[outputs])
        return outputs

    def _append(self, api: str, inputs: Sequence[Any], options: str) -> list[Tensor]:
        accepted: Any = graph_input_types()
        roles = ""
        for tensor in inputs:
            if isinstance(tensor, accepted):
                roles += "g" if self.differentiable and not tensor.stop_gradient else "c"
            elif tensor is None and len(roles) >= self.required:
                roles += "-"
            else:
                raise self._not_a_tensor(api, len(roles), tensor)
        options = f"api={api};roles={roles};{options}"
        name = self.name if "g" in roles and paddle.is_grad_enabled() else self.inference_name
        if "-" in roles:
            # Paddle's optional inputs fail in static training.
            absent = empty_on(None)
            inputs = [absent if tensor is None else tensor for tensor in inputs]
        _check(name, inputs, options)
        outputs = append_to_graph(name, [inputs] if self.takes_list else inputs, options)
        return outputs if self.differentiable else list(map(as_constant, outputs))

    def _not_a_tensor(self, api: str, index: int, value: object) -> TypeError:
        name = f"{self.input_names[0]}[{index}]" if self.takes_list else self.input_names[index]
        kind = "a Tensor" if in_dygraph() else "a Tensor of this static graph"
        return wrong_type(api, name, kind, type(value))


def _check(op: str, inputs: Sequence[Any], options: str) -> None:
    try:
        native.check(op, [x.shape for x in inputs], [dtype_name(x.dtype) for x in inputs], options)
    except ValueError as error:
        raise keep_type_under_sot(error) from None
