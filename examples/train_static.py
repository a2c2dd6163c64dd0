"""Trains a small ranking model under paddle.static, saves it, and serves it with the predictor.

The clicks are synthetic: each value of each field has a hidden appeal, and two fields interact.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from tqdm import trange

import paddle_fused as pf

FIELDS, VALUES, WIDTH, BATCH = 6, 50, 16, 256


class Ranker(nn.Layer):
    """Wide and deep. Column 0 of each embedding is its wide weight, and the rest feed the MLP."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.LayerList([nn.Embedding(VALUES, 1 + WIDTH) for _ in range(FIELDS)])
        self.wide, self.deep = pf.PartialSum(0, 1), pf.PartialSum(1)
        self.hidden = pf.FusedLinear(WIDTH, 64, activation="relu")
        self.score = pf.FusedLinear(64, 1)

    def forward(self, fields: Tensor) -> Tensor:
        embedded = [table(fields[:, i]) for i, table in enumerate(self.tables)]
        return self.wide(embedded) + self.score(self.hidden(self.deep(embedded)))


def draw_clicks(rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    appeal = np.random.default_rng(0).standard_normal((FIELDS, VALUES))
    fields = rng.integers(VALUES, size=(count, FIELDS))
    chosen = appeal[np.arange(FIELDS), fields]
    interest = chosen.sum(1) + 2 * chosen[:, 0] * chosen[:, 1] + rng.logistic(size=count)
    return {"fields": fields, "clicked": (interest > 0).astype("float32")[:, None]}


def train_and_save(prefix: Path, device: str, steps: int) -> None:
    fields = paddle.static.data("fields", [-1, FIELDS], "int64")
    scores = Ranker()(fields)
    loss = F.binary_cross_entropy_with_logits(scores, paddle.static.data("clicked", [-1, 1]))
    paddle.optimizer.Adam(1e-2).minimize(loss)
    executor = paddle.static.Executor(device)
    executor.run(paddle.static.default_startup_program())
    rng = np.random.default_rng(1)
    with trange(steps, desc="training", unit="step") as progress:
        for _ in progress:
            (value,) = executor.run(feed=draw_clicks(rng, BATCH), fetch_list=[loss])
            progress.set_postfix_str(f"loss {value:.3f}", False)
    paddle.static.save_inference_model(str(prefix), [fields], [scores], executor)


def serve(prefix: Path, device: str, fields: np.ndarray) -> np.ndarray:
    """Any process that has imported paddle_fused can do this."""
    suffix = "pdmodel" if paddle.version.major == "2" else "json"
    config = paddle.inference.Config(f"{prefix}.{suffix}", f"{prefix}.pdiparams")
    config.disable_glog_info()
    if device.startswith("gpu"):
        config.enable_use_gpu(64, int(device.partition(":")[2] or 0))
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle("fields").copy_from_cpu(fields)
    predictor.run()
    return np.ravel(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())


def area_under_curve(scores: np.ndarray, clicked: np.ndarray) -> float:
    """How often a clicked item is ranked above one that was not clicked."""
    return float(np.mean(scores[clicked == 1, None] > scores[clicked == 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a folder to keep the model in")
    parser.add_argument("--device", default=paddle.get_device(), help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=1000, help="default: %(default)s")
    options = parser.parse_args()
    paddle.set_device(options.device)
    paddle.enable_static()
    paddle.seed(0)
    unseen = draw_clicks(np.random.default_rng(2), 2000)
    with tempfile.TemporaryDirectory() as scratch:
        prefix = (options.output or Path(scratch)) / "ranker"
        train_and_save(prefix, options.device, options.steps)
        scores = serve(prefix, options.device, unseen["fields"])
    auc = area_under_curve(scores, unseen["clicked"].ravel())
    print(f"The predictor ranked {len(scores)} unseen items: AUC {auc:.3f}")


if __name__ == "__main__":
    main()
