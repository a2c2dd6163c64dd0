"""What `fuse` turns `nn.MultiHeadAttention` into.

Paddle's layer holds its heads as transposed views, and each product copies them on one thread.
"""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.layer.transformer import _convert_attention_mask

from paddle_fused._compat import graph_primitive
from paddle_fused._operator import Operator
from paddle_fused.elementwise import add, scale

_HEADS = Operator("pf_heads", ("the input",))


@graph_primitive
def _regroup(x: Tensor, heads: int, joins: bool = False) -> Tensor:
    return _HEADS.run("fuse", (x,), f"count={heads};joins={joins:d}")[0]


class FusedAttention(nn.MultiHeadAttention):
    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        heads = self.num_heads
        return _regroup(self.k_proj(key), heads), _regroup(self.v_proj(value), heads)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        queries = scale(_regroup(self.q_proj(query), self.num_heads), self.head_dim**-0.5)
        if isinstance(cache, self.StaticCache):
            keys, values = cache.k, cache.v
        else:
            keys, values = self.compute_kv(
                query if key is None else key, query if value is None else value
            )
        if isinstance(cache, self.Cache):
            keys, values = paddle.concat([cache.k, keys], 2), paddle.concat([cache.v, values], 2)
            cache = self.Cache(keys, values)

        scores = paddle.matmul(queries, keys, transpose_y=True)
        if attn_mask is not None:
            scores = add(scores, _convert_attention_mask(attn_mask, scores.dtype))
        weights = F.softmax(scores)
        if self.dropout:
            weights = F.dropout(weights, self.dropout, training=self.training)
        out = self.out_proj(_regroup(paddle.matmul(weights, values), self.num_heads, joins=True))
        extras = ([weights] if self.need_weights else []) + ([] if cache is None else [cache])
        return (out, *extras) if extras else out
