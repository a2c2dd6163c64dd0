import os

os.environ.setdefault("MIN_GRAPH_SIZE", "0")  # SOT would run our small graphs eagerly
os.environ.setdefault("OMP_NUM_THREADS", "3")  # an odd count gives uneven shares

import numpy as np
import paddle
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu, gpu or the name of a custom device")
    parser.addoption("--large", action="store_true", help="also run tests past 2**31 elements")


def pytest_configure(config):
    device = config.getoption("--device")
    try:
        paddle.set_device(device)
        paddle.to_tensor([1.0])
    except Exception as error:
        raise pytest.UsageError(f"--device {device} is not available: {error}") from error
    if hasattr(paddle.base.core, "set_cublas_switch"):
        paddle.base.core.set_cublas_switch(False)  # TF32 has a test of its own


def pytest_collection_modifyitems(config, items):
    left_out = {
        "cuda": config.getoption("--device") == "cpu",
        "unguarded": os.environ.get("PADDLE_FUSED_GUARDS") == "1",
        "large": not config.getoption("--large"),
    }
    for item in items:
        for marker, unwanted in left_out.items():
            if unwanted and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(f"marked {marker}"))


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture
def on_cpu(device):
    """For tests that need Paddle's own kernels, which a custom device may lack."""
    paddle.set_device("cpu")
    yield
    paddle.set_device(device)


@pytest.fixture
def rng():
    paddle.seed(0)
    return np.random.default_rng(0)
