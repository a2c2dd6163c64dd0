"""Trains a small GPT of Paddle's own layers on a text file, with and without `paddle_fused.fuse`.

Both models start from the same weights and see the same batches, so their losses must agree.
"""

from __future__ import annotations

import argparse
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from tqdm import tqdm

import paddle_fused as pf

HEAD_WIDTH = 32
LOSS_TOLERANCE = 0.02  # rounding differences grow as training goes on


class GPT(nn.Layer):
    def __init__(self, symbols: int, options: argparse.Namespace) -> None:
        super().__init__()
        width, length = options.width, options.context
        self.symbols, self.places = nn.Embedding(symbols, width), nn.Embedding(length, width)
        block = nn.TransformerEncoderLayer(
            width, width // HEAD_WIDTH, 4 * width, 0.0, "gelu", normalize_before=True
        )
        self.blocks = nn.TransformerEncoder(block, options.layers, nn.LayerNorm(width))
        self.head = nn.Linear(width, symbols)
        self.order = paddle.to_tensor(np.arange(length))
        self.mask = paddle.to_tensor(np.triu(np.full((length, length), -1e9, "float32"), 1))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.blocks(self.symbols(tokens) + self.places(self.order), self.mask))


@dataclass
class Run:
    losses: list[float]
    tokens_per_second: float

    @property
    def final_loss(self) -> float:
        return float(np.mean(self.losses[-10:]))


def train(name: str, tokens: np.ndarray, options: argparse.Namespace) -> Run:
    paddle.seed(options.seed)
    model = GPT(int(tokens.max()) + 1, options)
    if name == "paddle_fused":
        pf.fuse(model, precision=options.precision)
    optimizer = paddle.optimizer.AdamW(2e-3, parameters=model.parameters())
    windows = np.lib.stride_tricks.sliding_window_view(tokens, options.context + 1)
    rng = np.random.default_rng(options.seed)
    losses, seconds = [], []
    with tqdm(range(options.steps), name.ljust(12), unit="step") as progress:
        for _ in progress:
            batch = windows[rng.integers(len(windows), size=options.batch)]
            started = time.perf_counter()
            logits = model(paddle.to_tensor(batch[:, :-1]))
            loss = F.cross_entropy(logits.flatten(0, 1), paddle.to_tensor(batch[:, 1:].ravel()))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
            losses.append(float(loss))
            seconds.append(time.perf_counter() - started)
            speed = options.batch * options.context / float(np.median(seconds))
            progress.set_postfix_str(f"loss {losses[-1]:.3f}, {speed:,.0f} tokens/s", False)
    return Run(losses, speed)


def read_tokens(path: Path | None, context: int) -> np.ndarray:
    """Numbers the characters of the file, or of Python's own help text."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path else "\n".join(topics.values())
    except UnicodeDecodeError as error:
        sys.exit(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.")
    except OSError as error:
        sys.exit(f"Cannot read {path}: {error.strerror}.")
    if len(text) <= context:
        sys.exit(f"The text has {len(text)} characters; --context {context} needs more.")
    return np.unique(list(map(ord, text)), return_inverse=True)[1].astype(np.int64)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="UTF-8; default: Python's help text")
    parser.add_argument("--device", default=paddle.get_device(), help="default: %(default)s")
    parser.add_argument("--precision", choices=["fp8"], help="for the fused model's products")
    parser.add_argument("--seed", type=int, default=0)
    for name, default in dict(steps=100, batch=16, context=64, width=192, layers=2).items():
        parser.add_argument(
            f"--{name}", type=positive, default=default, help="default: %(default)s"
        )
    options = parser.parse_args()
    if options.width % HEAD_WIDTH:
        parser.error(f"--width {options.width} is not a multiple of {HEAD_WIDTH}")
    return options


def main() -> None:
    options = parse_arguments()
    tokens = read_tokens(options.text, options.context)
    paddle.set_device(options.device)
    print(f"{len(tokens):,} characters, {tokens.max() + 1} different ones, on {options.device}")
    runs = {name: train(name, tokens, options) for name in ("paddle_fused", "stock Paddle")}

    print(f"{'':12}  first loss  final loss  tokens/s")
    for name, run in runs.items():
        print(
            f"{name}  {run.losses[0]:10.4f}  {run.final_loss:10.4f}  {run.tokens_per_second:8,.0f}"
        )
    fused, stock = runs.values()
    gap = np.abs(np.subtract(fused.losses, stock.losses)).max()
    if not gap <= LOSS_TOLERANCE * stock.losses[0]:
        sys.exit(f"The losses disagree: they differ by up to {gap:.2g}.")
    speedup = fused.tokens_per_second / stock.tokens_per_second
    print(f"The losses agree to {gap:.1g} at every step. Speed: {speedup:.2f} times stock Paddle.")


if __name__ == "__main__":
    main()
