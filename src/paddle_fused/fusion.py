"""One call that moves a model of Paddle's layers onto our operators."""

from __future__ import annotations

import functools
import itertools
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from paddle import nn

from paddle_fused._arguments import as_precision_option, wrong_type, wrong_value
from paddle_fused._attention import FusedAttention
from paddle_fused._blocks import FusedDecoderLayer, FusedEncoderLayer, FusedSequential
from paddle_fused._compat import dtype_name, keep_float32_under_amp
from paddle_fused._kinds import activation_name
from paddle_fused.linear import FusedLinear
from paddle_fused.norm import FastLayerNorm
from paddle_fused.quantized import QuantLinear, check_mode

Model = TypeVar("Model", bound=nn.Layer)

_log = logging.getLogger("paddle_fused")

_REPLACEMENTS: dict[type, Any] = {
    nn.Linear: FusedLinear,
    nn.LayerNorm: FastLayerNorm,
    nn.Sequential: FusedSequential,
    nn.MultiHeadAttention: FusedAttention,
    nn.TransformerEncoderLayer: FusedEncoderLayer,
    nn.TransformerDecoderLayer: FusedDecoderLayer,
}


def fuse(
    model: Model,
    *,
    quantize: str | None = None,
    precision: str | None = None,
    skip: Iterable[str] = (),
) -> Model:
    """Makes the model's linear layers, norms, MLPs and transformer layers run as fused operators.

    The layers stay the same objects, with their parameters and hooks. `quantize` takes a mode of
    `QuantLinear`, `precision="fp8"` turns on FP8 training, and `skip` names layers to leave.
    """
    if not isinstance(model, nn.Layer):
        raise wrong_type("fuse", "model", "an nn.Layer", type(model))
    as_precision_option("fuse", precision)
    if quantize is not None:
        check_mode("fuse", quantize)
        if precision:
            raise wrong_value(
                "fuse",
                f"quantize={quantize!r} freezes the weights that precision={precision!r} trains",
            )
    layers = dict(_named_layers(model, ""))
    skipped = _skipped_layers(layers, skip)
    first_names = {id(layer): name or "the model" for name, layer in reversed(layers.items())}
    distinct = {id(layer): layer for layer in layers.values()}.values()
    owners = Counter(id(p) for layer in distinct for p in layer._parameters.values())

    # All that can fail comes before the first change.
    chosen = []
    report: dict[str, list[str]] = defaultdict(list)
    for layer in distinct:
        name = first_names[id(layer)]
        if not isinstance(layer, tuple(_REPLACEMENTS)):
            continue
        if reason := _reason_to_leave(layer, skipped):
            report[f"left, since {reason}"].append(name)
            continue
        narrows = isinstance(layer, nn.Linear) and bool(quantize or precision)
        if narrows and (reason := _reason_not_to_narrow(layer, owners if quantize else None)):
            report[f"kept out of 8 bits, since {reason}"].append(name)
            narrows = False
        twin = QuantLinear.from_linear(layer, quantize) if narrows and quantize else None
        chosen.append((name, layer, twin, precision if narrows else None))

    for name, layer, twin, own_precision in chosen:
        before = _described(layer)
        _convert(layer, twin, own_precision)
        if (after := _described(layer)) != before:
            report[f"replaced {before} by {after}"].append(name)
    for outcome, names in report.items():
        _log.info("fuse %s: %s", outcome, _listed(names))
    return model


def _listed(names: list[str]) -> str:
    """Names that differ only in their numbers, as a deep model's do, are given once."""
    alike = defaultdict(list)
    for name in names:
        alike[re.sub(r"\b\d+\b", "*", name)].append(name)
    return ", ".join(
        f"{pattern} ({len(same)})" if len(same) > 1 else same[0] for pattern, same in alike.items()
    )


def _named_layers(layer: nn.Layer, name: str) -> Iterator[tuple[str, nn.Layer]]:
    """Unlike `named_sublayers`, gives a shared layer under each of its names."""
    yield name, layer
    for key, child in layer._sub_layers.items():
        if child is not None:
            yield from _named_layers(child, f"{name}.{key}" if name else key)


def _skipped_layers(layers: dict[str, nn.Layer], skip: Any) -> set[int]:
    if not isinstance(skip, Iterable):
        raise wrong_type("fuse", "skip", "a list of names", skip)
    skipped = set()
    for name in [skip] if isinstance(skip, str) else skip:
        if not isinstance(name, str) or name not in layers:
            raise wrong_value("fuse", f"skip names {name!r}, which is no sublayer of the model")
        skipped |= {id(layer) for _, layer in _named_layers(layers[name], name)}
    return skipped


def _stock_kind(layer: nn.Layer) -> type[nn.Layer]:
    return next(kind for kind in _REPLACEMENTS if isinstance(layer, kind))


def _reason_to_leave(layer: nn.Layer, skipped: set[int]) -> str | None:
    stock = _stock_kind(layer)
    if id(layer) in skipped:
        return "it is in skip"
    if type(layer).forward not in (stock.forward, _REPLACEMENTS[stock].forward):
        return f"{type(layer).__name__} overrides forward"
    if stock is nn.MultiHeadAttention and type(layer)._prepare_qkv is not stock._prepare_qkv:
        return f"{type(layer).__name__} overrides _prepare_qkv"
    if "forward" in vars(layer):
        return "its forward was replaced; call fuse before to_static"
    children = list(layer._sub_layers.values())
    if any(
        id(child) in skipped and (activation_name(child) or isinstance(child, nn.Dropout))
        for child in children
    ):
        return "one of its activations or dropouts is in skip"
    if stock is nn.Sequential and not any(
        isinstance(first, nn.Linear | QuantLinear) and activation_name(second)
        for first, second in itertools.pairwise(children)
    ):
        return "no linear layer in it is followed by ReLU, GELU or SiLU"
    return None


def _reason_not_to_narrow(linear: nn.Linear, owners: Counter[int] | None) -> str | None:
    """`owners` counts the layers that hold each parameter, where the weight is to be replaced."""
    if dtype_name(linear.weight.dtype) == "float64":
        return "it is float64"
    if owners is None:
        return None
    if not owners[id(linear.weight)]:
        return "its weight is computed, as by weight_norm"
    return "its weight is tied to another layer's" if owners[id(linear.weight)] > 1 else None


@functools.cache
def _mixed_class(own: type, replacement: type) -> type:
    """A subclass keeps its own methods."""
    if issubclass(own, replacement):
        return own
    if issubclass(replacement, own):
        return replacement
    return type(own.__name__, (own, replacement), {"__module__": own.__module__})


def _convert(layer: nn.Layer, twin: QuantLinear | None, precision: str | None) -> None:
    if twin is not None:
        layer.__class__ = QuantLinear
        for setting in ("mode", "in_features", "activation"):
            setattr(layer, setting, getattr(twin, setting))
        for name in ("weight", "weight_scale", "bias"):
            layer._parameters.pop(name, None)
            setattr(layer, name, getattr(twin, name))
        return
    own: type = type(layer)
    layer.__class__ = _mixed_class(own, _REPLACEMENTS[_stock_kind(layer)])
    if isinstance(layer, FastLayerNorm):
        keep_float32_under_amp(layer)
    if precision:
        layer.precision = precision


def _described(layer: nn.Layer) -> str:
    kind = next((ours for ours in _REPLACEMENTS.values() if isinstance(layer, ours)), type(layer))
    detail = getattr(layer, "mode", None) or getattr(layer, "precision", None)
    return f"{kind.__name__} ({detail})" if detail else kind.__name__
