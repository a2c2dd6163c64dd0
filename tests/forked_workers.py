"""Uses the operators in DataLoader workers, after the parent has started its threads."""

import sys

import numpy as np
import paddle

import paddle_fused as pf


def features(index, place):
    x = np.random.default_rng(index).standard_normal((512, 512), "float32")
    x = paddle.to_tensor(x, place=place)
    y = pf.layer_norm(pf.fused_linear(x, x, activation="gelu"), 512)
    codes, scale = pf.quantize(x, "int8")
    return pf.partial_sum([pf.add(y, x.t()), pf.scaled_matmul(codes, codes, scale, scale)]).numpy()


class Features(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return features(index, "cpu")


if __name__ == "__main__":
    paddle.set_device(sys.argv[1])
    features(0, sys.argv[1])
    expected = [features(index, "cpu") for index in range(4)]
    paddle.set_device("cpu")
    loader = paddle.io.DataLoader(Features(), num_workers=2, use_shared_memory=False, timeout=60)
    batches = np.concatenate([batch.numpy() for batch in loader])
    np.testing.assert_allclose(batches, expected, atol=1e-4)
    print(len(batches), "samples agree")
