"""What a benchmark case is made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Function = Callable[..., Any]


def element_bytes(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


@dataclass(frozen=True)
class Operand:
    """A tensor of standard normal values times `scale`, to the nearest power of two."""

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0
    strides: tuple[int, ...] | None = None  # of a view, in elements
    offset: int = 0

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * element_bytes(self.dtype)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        if self.strides is None:
            return self.shape
        reach = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return (self.offset + reach + 1,)


@dataclass(frozen=True)
class Case:
    name: str
    operands: list[Operand]
    ours: Function
    stock: Function | None  # the same in Paddle's own operators
    eager: Function | None  # the same in PyTorch
    traffic: int  # the fewest bytes that must move
    incoming: list[Operand] = field(default_factory=list)  # gradients; none for a forward case
    # More PyTorch peers for the GPU. Each takes the operands, then the incoming gradients.
    specialists: dict[str, Function] = field(default_factory=dict)
    # The (m, k, n) of each product. Their bare time is the floor where it exceeds the traffic's.
    products: list[tuple[int, int, int]] = field(default_factory=list)
    compiles: bool = True  # whether torch.compile has anything to fuse
    shows_memory: bool = False  # on a GPU
    error: float = 0  # the share by which a peer's result may differ beyond rounding
    # Checks the result in place of the peers. Given some rows of both operands in NumPy, it returns
    # the result's values in those rows and columns.
    exact: Function | None = None
