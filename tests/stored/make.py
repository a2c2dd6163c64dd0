"""Saves a program and a checkpoint into a new folder, which every later release must open.

Run it with the oldest supported Paddle of each major version, when a release adds a format.
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn

import paddle_fused as pf

MODES = ["int8", "int8_weight", *["fp8"] * (int(paddle.version.major) >= 3)]


class EveryOperator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linears = nn.Sequential(
            *(pf.FusedLinear(8, 8, activation=name) for name in (None, "relu", "gelu"))
        )
        self.mlp, self.norm = pf.FusedMLP(8, 4, activation="swiglu"), pf.FastRMSNorm(8)
        self.block = pf.fuse(nn.TransformerEncoderLayer(8, 2, 8))
        self.quantised = pf.QuantLinear.from_linear(nn.Linear(8, 8), "int8_weight")

    def forward(self, x):
        codes, scale = pf.quantize(x, "int8")
        products = pf.scaled_matmul(codes, pf.full([8, 8], 1, "int8"), scale, 0.5)
        y = self.block(self.norm(self.mlp(self.linears(x))))
        return pf.partial_sum([pf.scale(self.quantised(y), 2, 1), pf.maximum(products, y)], 1)


def drop_call_stacks(path):
    """Paddle 2 stores them, with the paths of the machine that saved the program."""
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    for index in range(program.block(0).op_size()):
        program.block(0).op(index).remove_attr("op_callstack")
    path.write_bytes(program.serialize_to_string())


def save(folder):
    folder.mkdir()
    x = paddle.randn([2, 3, 8])
    model = EveryOperator()
    model.eval()
    results = {"x": x.numpy(), "program": model(x).numpy()}
    paddle.jit.save(model, str(folder / "program"), [paddle.static.InputSpec([-1, 3, 8], name="x")])
    for path in folder.glob("*.pdmodel"):
        drop_call_stacks(path)
    for mode in MODES:
        layer = pf.QuantLinear.from_linear(nn.Linear(8, 5), mode)
        results[mode] = layer(x).numpy()
        paddle.save(layer.state_dict(), str(folder / f"{mode}.pdparams"))
    np.savez(folder / "results.npz", **results)


if __name__ == "__main__":
    paddle.set_device("cpu")
    paddle.seed(0)
    save(Path(__file__).parent / f"{pf.__version__}-paddle-{paddle.version.major}")
