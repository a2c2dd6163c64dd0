"""Loads GPT-2 weights into a Paddle model, and compares float32 with each mode of QuantLinear."""

from __future__ import annotations

import argparse
import json
import math
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from huggingface_hub import snapshot_download
from paddle import Tensor, nn
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import paddle_fused as pf

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
WINDOW = 512

Cache = list[tuple[Tensor, Tensor]]


class Block(nn.Layer):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = pf.FastLayerNorm(width), pf.FastLayerNorm(width)
        self.attn = nn.LayerDict(
            {"c_attn": pf.FusedLinear(width, 3 * width), "c_proj": pf.FusedLinear(width, width)}
        )
        self.mlp = nn.LayerDict(
            {"c_fc": pf.FusedLinear(width, 4 * width), "c_proj": pf.FusedLinear(4 * width, width)}
        )

    def forward(
        self, x: Tensor, past: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        length, width = x.shape
        heads = self.attn["c_attn"](self.ln_1(x)).reshape([length, 3 * self.heads, -1])
        query, key, value = heads.transpose([1, 0, 2]).split(3)
        if past:
            key, value = paddle.concat([past[0], key], 1), paddle.concat([past[1], value], 1)
        scores = paddle.matmul(pf.scale(query, query.shape[-1] ** -0.5), key, transpose_y=True)
        future = paddle.triu(pf.full(scores.shape[1:], -1e9), key.shape[1] - length + 1)
        mixed = paddle.matmul(F.softmax(pf.add(scores, future)), value).transpose([1, 0, 2])
        normalised, x = self.ln_2(self.attn["c_proj"](mixed.reshape([length, width])), x)
        hidden = F.gelu(self.mlp["c_fc"](normalised), approximate=True)
        return pf.add(x, self.mlp["c_proj"](hidden)), (key, value)


class GPT2(nn.Layer):
    """Its parameters have the names that the published checkpoints use."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width = config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.h = nn.LayerList([Block(width, config["n_head"]) for _ in range(config["n_layer"])])
        self.ln_f = pf.FastLayerNorm(width)

    def forward(self, tokens: list[int], cache: Cache | None = None) -> tuple[Tensor, Cache]:
        seen = cache[0][0].shape[1] if cache else 0
        x = self.wte(paddle.to_tensor(tokens)) + self.wpe(paddle.arange(seen, seen + len(tokens)))
        updated = []
        for index, block in enumerate(self.h):
            x, kept = block(x, cache[index] if cache else None)
            updated.append(kept)
        return pf.fused_linear(self.ln_f(x), self.wte.weight, transpose_weight=True), updated

    def linear_groups(self) -> list[nn.LayerDict]:
        return [group for block in self.h for group in (block.attn, block.mlp)]


def load_model(folder: Path, mode: str) -> GPT2:
    model = GPT2(json.loads((folder / "config.json").read_text(encoding="utf-8-sig")))
    stored = load_file(folder / "model.safetensors")
    for name, parameter in model.state_dict().items():
        values = stored[name if name in stored else f"transformer.{name}"]
        parameter.set_value(values.astype(np.float32))
    return pf.fuse(model, quantize=None if mode == "float32" else mode)


def perplexity(model: GPT2, tokens: list[int]) -> float:
    losses = []
    for start in range(0, len(tokens) - 1, WINDOW):
        window = tokens[start : start + WINDOW]
        logits = model(window)[0][:-1]
        losses += F.cross_entropy(logits, paddle.to_tensor(window[1:]), reduction="none").tolist()
    return math.exp(np.mean(losses))


def generate(model: GPT2, prompt: list[int], count: int) -> tuple[list[int], float]:
    """The likeliest continuation, and its tokens per second."""
    logits, cache = model(prompt)
    tokens, started = [], time.perf_counter()
    for _ in range(count):
        tokens.append(int(logits[-1].argmax()))
        logits, cache = model(tokens[-1:], cache)
    return tokens, count / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: download distilgpt2")
    parser.add_argument("--device", default=paddle.get_device(), help="default: %(default)s")
    parser.add_argument("--prompt", default="The best way to learn a programming language is")
    options = parser.parse_args()
    folder = options.folder or Path(
        snapshot_download("distilbert/distilgpt2", allow_patterns=FILES)
    )
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}.")
    tokenizer = Tokenizer.from_str(
        (folder / "tokenizer.json").read_text(encoding="utf-8-sig")
    ).compile()
    prompt = tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) <= WINDOW:
        sys.exit(f"The prompt has {len(prompt)} tokens; it needs from 1 to {WINDOW}.")
    text = tokenizer.encode("\n".join(topics.values())[:20_000]).ids[: 4 * WINDOW]

    paddle.set_device(options.device)
    paddle.set_grad_enabled(False)
    print("The embedding, which is also the output layer, stays in float32.")
    print(f"{'':12}  perplexity  tokens/s  linear weights")
    for mode in ["float32", "int8_weight", "int8", *["fp8"] * (int(paddle.version.major) >= 3)]:
        model = load_model(folder, mode)
        tokens, speed = generate(model, prompt, 24)
        weights = [p for group in model.linear_groups() for p in group.parameters()]
        megabytes = sum(math.prod(p.shape) * p.element_size() for p in weights) / 1e6
        print(f"{mode:12}  {perplexity(model, text):10.2f}  {speed:8.1f}  {megabytes:11.0f} MB")
        print(f"    {tokenizer.decode(prompt + tokens)!r}", flush=True)


if __name__ == "__main__":
    main()
