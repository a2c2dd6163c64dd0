import socket

import numpy as np
import paddle
import pytest
from data_parallel_worker import gradients
from processes import python

pytestmark = pytest.mark.process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.skipif(paddle.is_compiled_with_cuda(), reason="its launcher wants GPUs")
def test_two_processes_give_the_gradients_of_one(tmp_path):
    run = python(
        *["-m", "paddle.distributed.launch", "--nproc_per_node=2", "--host=127.0.0.1"],
        *[
            f"--master=127.0.0.1:{free_port()}",
            f"--log_dir={tmp_path}",
            "data_parallel_worker.py",
            tmp_path,
        ],
        PADDLE_DISTRI_BACKEND="gloo",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert run.returncode == 0, run.stdout + run.stderr
    expected = gradients(lambda model: model, np.s_[:])
    for rank in range(2):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), expected, atol=2e-6)
