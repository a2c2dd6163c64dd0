"""Seeded cases that nobody tuned to."""

from __future__ import annotations

import dataclasses
import math
import random
from collections.abc import Callable, Iterator

from benchmarks import elementwise, linear, mlp, norm, partial_sum, quantized
from benchmarks.case import Case, Operand

MODEL_WIDTHS = [312, 768, 1024, 1280, 2048, 3584, 4096, 5120, 7168, 11008, 50257]
MOST_ROWS, WIDTHS, LIST_LENGTHS = 1_000_000, (8, 65536), (2, 1000)
# These take seconds for each shape, so they get a sample of the cases.
COMPILING_PEERS, COMPILED_SHARE = {"compile", "Liger", "QuACK"}, 0.05


class Draws(random.Random):
    """A case stays within limits that keep it to about a second."""

    def set_device(self, on_gpu: bool) -> None:
        self.types = ["bfloat16", "float16", "float32"] if on_gpu else ["float32"]
        self.most_elements = 2**26 if on_gpu else 2**22
        self.most_products = 2**38 if on_gpu else 2**31

    def size(self, least: int, most: int) -> int:
        """Each factor of two is as likely as the next."""
        return int(math.exp(self.uniform(math.log(least), math.log(max(least, most) + 1))))

    def width(self) -> int:
        any_width = self.size(*WIDTHS)
        return self.choice([self.choice(MODEL_WIDTHS), any_width, any_width // 8 * 8])

    def rows(self, width: int) -> int:
        return self.size(1, min(MOST_ROWS, self.most_elements // width))

    def product(self) -> linear.Sizes:
        while (k := self.width()) * (n := self.width()) > self.most_elements:
            pass
        return min(self.rows(max(k, n)), self.most_products // (k * n)), k, n

    def chance(self, share: float) -> bool:
        return self.random() < share


def _norm(draws: Draws, dtype: str, backward: bool) -> Case:
    name = draws.choice(["layer_norm", "rms_norm", "add_layer_norm", "add_rms_norm"])
    width = draws.width()
    return norm.case(name, (draws.rows(width), width), dtype, backward)


def _linear(draws: Draws, dtype: str, backward: bool) -> Case:
    activation = draws.choice(["none", "gelu", "gelu_tanh", "silu"])
    return linear.case(draws.product(), activation, dtype, backward)


def _mlp(draws: Draws, dtype: str, _: bool) -> Case:
    return mlp.case(draws.product(), draws.choice(["gelu", "gelu_tanh", "swiglu"]), dtype)


def _partial_sum(draws: Draws, dtype: str, backward: bool) -> Case:
    while (count := draws.size(*LIST_LENGTHS)) * (width := draws.width()) > draws.most_elements:
        pass
    start = draws.choice([0, draws.randrange(width)])
    window = start, draws.randint(1, width - start)
    return partial_sum.case(count, draws.rows(count * width), width, *window, dtype, backward)


def _elementwise(draws: Draws, dtype: str, backward: bool) -> Case:
    width = draws.width()
    shape = rows, _ = draws.rows(width), width
    others = {
        "dense": Operand(shape, dtype),
        "x, y.T": Operand(shape, dtype, strides=(1, rows)),
        "offset slice": Operand(shape, dtype, strides=(width + 3, 1), offset=1),
        "row": Operand((width,), dtype),
        "column": Operand((rows, 1), dtype),
    }
    layout, name = draws.choice(list(others)), draws.choice(["add", "multiply", "maximum"])
    return elementwise.case(name, layout, (others["dense"], others[layout]), backward)


def _quantized(draws: Draws, dtype: str, _: bool) -> Case:
    return quantized.case(draws.choice(quantized.MODES), draws.product(), dtype)


FAMILIES: dict[str, Callable[[Draws, str, bool], Case]] = {
    "norm": _norm,
    "linear": _linear,
    "mlp": _mlp,
    "partial_sum": _partial_sum,
    "elementwise": _elementwise,
    "quantized": _quantized,
}


def _misaligned(case: Case) -> Case:
    """Its first operand starts one element into its memory."""
    first, *others = case.operands
    moved = dataclasses.replace(first, strides=(first.shape[1], 1), offset=1)
    return dataclasses.replace(case, name=f"{case.name} misaligned", operands=[moved, *others])


def _without_compiling(case: Case) -> Case:
    peers = {name: peer for name, peer in case.specialists.items() if name not in COMPILING_PEERS}
    return dataclasses.replace(case, compiles=False, specialists=peers)


def cases(count: int, seed: int, on_gpu: bool) -> Iterator[tuple[str, Case]]:
    """`count` cases of each family, in turns. A larger count starts with the same ones."""
    draws = Draws(seed)
    draws.set_device(on_gpu)
    for _ in range(count):
        for family, draw in FAMILIES.items():
            case = draw(draws, draws.choice(draws.types), draws.chance(0.5))
            case = _misaligned(case) if draws.chance(0.1) else case
            yield family, case if draws.chance(COMPILED_SHARE) else _without_compiling(case)
