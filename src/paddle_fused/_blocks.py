"""What `fuse` turns Paddle's composite layers into. They keep their sublayers and constructors."""

from __future__ import annotations

from typing import Any

from paddle import Tensor, nn

from paddle_fused._kinds import activation_name, dropout_rate, is_fast_norm, takes_activation
from paddle_fused.mlp import can_join, run_joined
from paddle_fused.norm import add_layer_norm


def _run_first(steps: list[Any], x: Any) -> tuple[Any, int]:
    """Runs as many of the first steps as one operator can. Returns the result and their number."""
    first = steps[0]
    activation = activation_name(steps[1]) if len(steps) > 1 and takes_activation(first) else None
    if activation is None:
        return first(x), 1
    last = 3 if len(steps) > 3 and dropout_rate(steps[2]) == 0 else 2
    if len(steps) > last and can_join(first, steps[last]):
        return run_joined(first, activation, steps[last], x), last + 1
    return first._activated(x, activation), 2


def _run_in_turn(steps: list[Any], x: Any) -> Any:
    while len(steps) > 0:
        x, done = _run_first(steps, x)
        steps = steps[done:]
    return x


class FusedSequential(nn.Sequential):
    def forward(self, input: Any) -> Any:
        return _run_in_turn(list(self._sub_layers.values()), input)


def _add_and_normalise(
    x: Tensor, residual: Tensor, dropout: Any, norm: Any
) -> tuple[Tensor, Tensor]:
    rate = dropout_rate(dropout)
    if rate is None:
        x, rate = dropout(x), 0.0
    if is_fast_norm(norm):
        return add_layer_norm(
            x, residual, norm._normalized_shape, norm.weight, norm.bias, norm._epsilon, dropout=rate
        )
    total = residual + (dropout(x) if rate else x)
    return norm(total), total


def _after_attention(
    layer: Any, x: Tensor, residual: Tensor, dropout: Any, own_norm: Any, next_norm: Any
) -> tuple[Tensor, Tensor]:
    """Returns the input of the layer's next part, and that part's residual."""
    if layer.normalize_before:
        return _add_and_normalise(x, residual, dropout, next_norm)
    normalised = _add_and_normalise(x, residual, dropout, own_norm)[0]
    return normalised, normalised


def _feed_forward(layer: Any, x: Tensor, residual: Tensor, dropout: Any, norm: Any) -> Tensor:
    x = _run_in_turn([layer.linear1, layer.activation, layer.dropout, layer.linear2], x)
    if layer.normalize_before:
        return residual + dropout(x)
    return _add_and_normalise(x, residual, dropout, norm)[0]


class FusedEncoderLayer(nn.TransformerEncoderLayer):
    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x = self.norm1(src) if self.normalize_before else src
        if cache is None:
            x = self.self_attn(x, x, x, src_mask)
        else:
            x, cache = self.self_attn(x, x, x, src_mask, cache)
        x, residual = _after_attention(self, x, src, self.dropout1, self.norm1, self.norm2)
        x = _feed_forward(self, x, residual, self.dropout2, self.norm2)
        return x if cache is None else (x, cache)


class FusedDecoderLayer(nn.TransformerDecoderLayer):
    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        x = self.norm1(tgt) if self.normalize_before else tgt
        if cache is None:
            x = self.self_attn(x, x, x, tgt_mask, None)
        else:
            x, own_cache = self.self_attn(x, x, x, tgt_mask, cache[0])
        x, residual = _after_attention(self, x, tgt, self.dropout1, self.norm1, self.norm2)
        if cache is None:
            x = self.cross_attn(x, memory, memory, memory_mask, None)
        else:
            x, memory_cache = self.cross_attn(x, memory, memory, memory_mask, cache[1])
        x, residual = _after_attention(self, x, residual, self.dropout2, self.norm2, self.norm3)
        x = _feed_forward(self, x, residual, self.dropout3, self.norm3)
        return x if cache is None else (x, (own_cache, memory_cache))
