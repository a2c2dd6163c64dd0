"""Models of Paddle's own layers, each with a call that gives one tensor."""

import numpy as np
import paddle
from paddle import nn

WIDTH, LENGTH = 16, 5


class Perceptron(nn.Sequential):
    def __init__(self, dropout=0.0):
        super().__init__(
            nn.Linear(WIDTH, 24),
            nn.GELU(approximate=True),
            nn.Dropout(dropout),
            nn.Linear(24, 9),
            nn.LayerNorm(9),
            nn.Linear(9, 30, bias_attr=False),
            nn.Silu(),
            nn.Linear(30, 12),
            nn.Tanh(),
            nn.Linear(12, WIDTH),
            nn.ReLU(),
        )


class Translator(nn.Layer):
    def __init__(self, dropout=0.0, **options):
        super().__init__()
        self.core = nn.Transformer(WIDTH, 2, 2, 2, 40, dropout, **options)

    def forward(self, x):
        earlier = paddle.tril(paddle.ones([LENGTH, LENGTH]))
        return self.core(
            x, x * 0.5, earlier.t().astype("bool"), (earlier - 1) * 1e9, earlier.astype("int64")
        )


class GPT2(nn.Layer):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = (
            nn.Embedding(WIDTH, WIDTH),
            nn.Linear(WIDTH, WIDTH, bias_attr=False),
        )
        self.head.weight = self.tokens.weight
        block = nn.TransformerEncoderLayer(WIDTH, 2, 64, 0.0, "gelu", normalize_before=True)
        self.blocks = nn.TransformerEncoder(block, 2, nn.LayerNorm(WIDTH))

    def forward(self, x):
        mask = paddle.assign(np.triu(np.full((LENGTH, LENGTH), -1e9, "f"), 1))
        hidden = self.blocks(self.tokens(x.argmax(-1)) + x, mask)
        return self.head(hidden) + paddle.matmul(hidden, self.tokens.weight, transpose_y=True)


MODELS = {
    "perceptron": Perceptron,
    "post_norm": Translator,
    "pre_norm": lambda: Translator(activation="gelu", normalize_before=True),
    "other_activation": lambda: Translator(activation="tanh", bias_attr=False),
    "gpt2": GPT2,
}
