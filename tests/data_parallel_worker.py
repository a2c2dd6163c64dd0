"""Run by test_data_parallel.py: stores the gradients of two steps on this process's share."""

import sys

import numpy as np
import paddle
from stock_models import GPT2, LENGTH, WIDTH

import paddle_fused as pf


def gradients(wrap, rows):
    paddle.seed(0)
    model = wrap(pf.fuse(GPT2()))
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
    found = []
    for batch in np.random.default_rng(0).standard_normal((2, 4, LENGTH, WIDTH), "f"):
        model(paddle.to_tensor(batch[rows])).square().mean().backward()
        found += [parameter.grad.numpy().ravel() for parameter in model.parameters()]
        optimizer.step()
        optimizer.clear_grad()
    return np.concatenate(found)


if __name__ == "__main__":
    paddle.set_device("cpu")
    paddle.distributed.init_parallel_env()
    rank = paddle.distributed.get_rank()
    np.save(f"{sys.argv[1]}/{rank}.npy", gradients(paddle.DataParallel, np.s_[rank::2]))
