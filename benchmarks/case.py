"""What a benchmark case is made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]

BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


@dataclass(frozen=True)
class Operand:
    """A tensor of standard normal values times `scale`."""

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * BYTES[self.dtype]


@dataclass(frozen=True)
class Case:
    name: str
    operands: list[Operand]
    ours: Function
    stock: Function  # the same in Paddle's own operators
    eager: Function | None  # the same in PyTorch
    traffic: int  # the fewest bytes that must move
    incoming: list[Operand] = field(default_factory=list)  # gradients; none for a forward case
    # More PyTorch peers for the GPU. Each takes the operands, then the incoming gradients.
    specialists: dict[str, Function] = field(default_factory=dict)
    # The (m, k, n) of each product. Their bare time is the floor where it exceeds the traffic's.
    products: list[tuple[int, int, int]] = field(default_factory=list)
    compiles: bool = True  # whether torch.compile has anything to fuse
