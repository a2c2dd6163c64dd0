"""`fuse` on models of Paddle's layers, against the same models before it."""

import copy
import logging
import pickle

import numpy as np
import paddle
import pytest
from paddle import nn
from stock_models import GPT2, LENGTH, MODELS, WIDTH, Perceptron, Translator
from tensors import IS_PADDLE_2, assert_close, assert_equal, draw, dtype_of, tensor, values_of
from test_models import predict

import paddle_fused as pf
from paddle_fused._operator import Operator

every_model = pytest.mark.parametrize("kind", MODELS)


@pytest.fixture
def x(rng):
    return draw(rng, (3, LENGTH, WIDTH), "float32")


@pytest.fixture
def operators(monkeypatch):
    """The names of our operators as they run."""
    names, run = [], Operator.run
    monkeypatch.setattr(Operator, "run", lambda op, *rest: names.append(op.name) or run(op, *rest))
    return names


def twins(kind, **options):
    stock, fused = MODELS[kind](), MODELS[kind]()
    assert pf.fuse(fused, **options) is fused
    assert fused.set_state_dict(stock.state_dict()) == ([], [])
    return stock, fused


def results(model, x):
    given = tensor(x, grad=True)
    out = model(given)
    out.backward(tensor(np.cos(x)))
    return [out, given.grad, *(parameter.grad for parameter in model.parameters())]


def assert_alike(actual, expected):
    for ours, theirs in zip(actual, map(values_of, expected), strict=True):
        assert_close(ours, theirs, "float32", np.abs(theirs).max(initial=1), slack=2)


@pytest.mark.usefixtures("on_cpu")
@every_model
def test_outputs_and_gradients(kind, x):
    stock, fused = twins(kind)
    assert_alike(results(fused, x), results(stock, x))


@every_model
def test_outputs_on_the_device(kind, x):
    stock, fused = twins(kind)
    assert_alike([fused(tensor(x))], [stock(tensor(x))])


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("kind", ["pre_norm", "post_norm"])
def test_caches(kind, x):
    def decode(model):
        encoder, decoder = model.core.encoder, model.core.decoder
        memory, cache = encoder(tensor(x), cache=encoder.gen_cache(tensor(x)))
        outputs, cache = [memory, cache[1].v], decoder.gen_cache(memory)
        for step in range(3):
            out, cache = decoder(tensor(x[:, step : step + 1]), memory, cache=cache)
            outputs += [out, cache[1][0].k, cache[0][1].v]
        return outputs

    stock, fused = twins(kind)
    assert_alike(decode(fused), decode(stock))


@pytest.mark.usefixtures("on_cpu")
def test_which_operators_run(x, operators):
    model = pf.fuse(Perceptron(dropout=0.5))
    model(tensor(x))
    assert operators == ["pf_linear_pre", "pf_linear", "pf_norm", "pf_mlp_pre", "pf_linear_out"]
    operators.clear()
    model.eval()
    model(tensor(x))
    assert operators == ["pf_mlp_pre", "pf_norm", "pf_mlp_pre", "pf_linear_out"]
    operators.clear()
    pf.fuse(nn.TransformerEncoderLayer(WIDTH, 2, 8, act_dropout=0))(tensor(x))
    attention = [*["pf_linear", "pf_heads"] * 3, "pf_heads", "pf_linear"]
    assert operators == [*attention, "pf_add_norm", "pf_mlp_pre", "pf_add_norm"]


@pytest.mark.usefixtures("on_cpu")
def test_attention_with_its_own_widths_weights_and_dropout(x):
    def attend(fuse):
        paddle.seed(1)
        layer = nn.MultiHeadAttention(WIDTH, 4, 0.3, kdim=3, vdim=7, need_weights=True)
        given = [tensor(part, grad=True) for part in (x, x[:, :2, :3], x[:, :2, :7])]
        out, weights = fuse(layer)(*given)
        (out.sin().sum() + weights.square().sum()).backward()
        return [out, weights, *(part.grad for part in [*given, *layer.parameters()])]

    assert_alike(attend(pf.fuse), attend(lambda layer: layer))
    with pytest.raises(ValueError, match=r"shape \[5, 16\] does not hold a batch of sequences"):
        pf.fuse(nn.MultiHeadAttention(WIDTH, 4))(tensor(x[0]))


class Rotated(nn.MultiHeadAttention):
    def _prepare_qkv(self, *inputs):
        return [part.roll(1, -1) for part in super()._prepare_qkv(*inputs)]


def test_attention_that_prepares_its_own_heads_is_left():
    assert type(pf.fuse(Rotated(WIDTH, 2))) is Rotated


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("before", [True, False])
def test_dropout_follows_the_mode(before, x):
    def build():
        paddle.seed(1)
        return Translator(1.0, attn_dropout=0.0, act_dropout=0.0, normalize_before=before)

    stock, fused = build(), pf.fuse(build())
    trained = fused(tensor(x))
    assert_alike([trained], [stock(tensor(x))])
    stock.eval(), fused.eval()
    assert_alike([fused(tensor(x))], [stock(tensor(x))])
    assert not np.allclose(values_of(trained), values_of(fused(tensor(x))), atol=0.1)


@pytest.mark.usefixtures("on_cpu")
@every_model
def test_objects_keys_and_checkpoints_stay(kind, x, tmp_path):
    model = MODELS[kind]()
    model.eval()
    optimizer = paddle.optimizer.SGD(0.01, parameters=model.parameters())

    def identities():
        return [
            (name, id(item))
            for name, item in [*model.state_dict().items(), *model.named_sublayers()]
        ]

    def count(kind):
        return sum(isinstance(layer, kind) for layer in model.sublayers())

    before = identities(), count(nn.Linear), count(nn.LayerNorm), values_of(model(tensor(x)))
    text = repr(pf.fuse(model))
    assert (identities(), count(pf.FusedLinear), count(pf.FastLayerNorm)) == before[:3]
    assert repr(pf.fuse(model)) == text
    assert not any(layer.training for layer in model.sublayers(True))

    results(model, x)
    optimizer.step()
    assert not np.allclose(values_of(model(tensor(x))), before[3], atol=1e-3)
    paddle.save(model.state_dict(), str(tmp_path / "state"))
    stock = MODELS[kind]()
    assert stock.set_state_dict(paddle.load(str(tmp_path / "state"))) == ([], [])
    assert_alike([copy.deepcopy(model)(tensor(x))], [stock(tensor(x))])


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("kind", ["perceptron", "pre_norm", "post_norm"])
def test_a_hook_on_any_layer_still_acts(kind, x):
    stock, fused = twins(kind)
    for pair in zip(stock.sublayers(), fused.sublayers(), strict=True):
        if not pair[0].sublayers():
            hooks = [
                layer.register_forward_post_hook(lambda _, __, out: out * 0.5 + 1) for layer in pair
            ]
            assert_alike([fused(tensor(x))], [stock(tensor(x))])
            hooks[0].remove(), hooks[1].remove()


@pytest.mark.usefixtures("on_cpu")
@every_model
@pytest.mark.parametrize("full_graph", [True] if IS_PADDLE_2 else [True, False])
def test_to_static(kind, full_graph, x):
    stock, fused = twins(kind)
    assert_alike(results(paddle.jit.to_static(fused, full_graph=full_graph), x), results(stock, x))


@pytest.mark.usefixtures("on_cpu")
@every_model
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_export_and_the_predictor(kind, quantize, x, tmp_path):
    model = pf.fuse(MODELS[kind](), quantize=quantize)
    model.eval()
    expected = model(tensor(x))
    paddle.jit.save(
        model, str(tmp_path / "model"), [paddle.static.InputSpec([None, LENGTH, WIDTH])]
    )
    program = next(
        path for path in tmp_path.iterdir() if path.suffix in (".json", ".pdmodel")
    ).read_bytes()
    assert (
        b"pf_quant_linear"
        if quantize
        else b"pf_linear"
        if kind == "other_activation"
        else b"pf_mlp"
    ) in program
    assert b"pf_mlp_pre" not in program
    assert_alike(predict(tmp_path, "cpu", [x]), [expected])


class Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) * 2


class Described(nn.Linear):
    def width(self):
        return self.weight.shape[0]


def test_what_is_left_and_the_log(caplog):
    shared = nn.Linear(2, 2)
    model = nn.LayerDict(
        {
            "own": Scaled(2, 2),
            "plain": Described(2, 2),
            "a": shared,
            "part": nn.Sequential(shared, nn.LayerNorm(2)),
        }
    )
    with caplog.at_level(logging.INFO, "paddle_fused"):
        pf.fuse(model, skip=["part"])
    assert caplog.messages == [
        "fuse left, since Scaled overrides forward: own",
        "fuse left, since it is in skip: a, part, part.1",
        "fuse replaced Described by FusedLinear: plain",
    ]
    assert type(model["own"]) is Scaled and type(shared) is nn.Linear
    assert isinstance(model["plain"], pf.FusedLinear) and model["plain"].width() == 2


@pytest.mark.usefixtures("on_cpu")
def test_a_fused_model_can_be_pickled_sliced_and_called_by_keyword(x):
    model = pf.fuse(
        nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3), nn.ReLU(), nn.Linear(3, 3))
    )
    assert pickle.loads(pickle.dumps(type(model))) is type(model)
    assert_alike([model[1:](model[0](input=tensor(x)))], [model(input=tensor(x))])


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("mode", ["int8", "int8_weight", *([] if IS_PADDLE_2 else ["fp8"])])
def test_quantize(mode, x, caplog):
    model = GPT2()
    exact = values_of(model(tensor(x)))
    with caplog.at_level(logging.INFO, "paddle_fused"):
        pf.fuse(pf.fuse(model, quantize=mode), quantize=mode)
    assert "out of 8 bits, since its weight is tied to another layer's: head" in caplog.text
    assert f"Linear by QuantLinear ({mode}): blocks.layers.*.self_attn.q_proj (2)," in caplog.text
    assert model.head.weight is model.tokens.weight
    assert sum(isinstance(layer, pf.QuantLinear) for layer in model.sublayers()) == 12
    out = values_of(model(tensor(x)))
    assert 0 < np.linalg.norm(out - exact) < 0.08 * np.linalg.norm(exact)
    empty = pf.fuse(GPT2(), quantize=mode)
    assert empty.set_state_dict(model.state_dict()) == ([], [])
    assert_equal(empty(tensor(x)), out)


@pytest.mark.usefixtures("on_cpu")
def test_precision(x):
    stock, fused = twins("pre_norm", precision="fp8")
    ours, exact = (values_of(results(model, x)[1]) for model in (pf.fuse(fused), stock))
    assert 0.01 < np.linalg.norm(ours - exact) / np.linalg.norm(exact) < 0.2
    assert {dtype_of(parameter.grad) for parameter in fused.parameters()} == {"float32"}


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"skip": ["0", "99"]}, "skip names '99'"),
        ({"skip": 3}, "skip must be a list of names, not 3"),
        ({"quantize": "int4"}, "unknown mode 'int4'"),
        ({"precision": "fp16"}, "unknown precision 'fp16'"),
        ({"quantize": "int8", "precision": "fp8"}, "quantize='int8' freezes"),
    ],
)
def test_bad_input_changes_nothing(options, pattern):
    model = Perceptron()
    before = repr(model)
    with pytest.raises((ValueError, TypeError), match=f"fuse: {pattern}"):
        pf.fuse(model, **options)
    assert repr(model) == before
