"""What each operator means, in float64 NumPy. Shares nothing with the product."""

import math

import numpy as np

ACTIVATIONS = [None, "relu", "gelu", "gelu_tanh", "silu"]
GATED = {"swiglu": "silu", "geglu": "gelu"}


def activate(z, activation):
    """The value and the derivative."""
    if activation is None:
        return z, np.ones_like(z)
    if activation == "relu":
        return np.maximum(z, 0), (z > 0).astype(float)
    if activation == "gelu":
        cdf = 0.5 * np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2))
        return z * cdf, cdf + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    if activation == "gelu_tanh":
        c = math.sqrt(2 / math.pi)
        t = np.tanh(c * (z + 0.044715 * z**3))
        return z * (1 + t) / 2, (1 + t) / 2 + z * (1 - t * t) * c * (1 + 3 * 0.044715 * z * z) / 2
    s = (1 + np.tanh(z / 2)) / 2
    return z * s, s + z * s * (1 - s)


def linear(x, w, b, dy, activation=None):
    """y, dx, dw, db for matrices."""
    y, slope = activate(x @ w + (0 if b is None else b), activation)
    dz = dy * slope
    return y, dz @ w.T, x.T @ dz, dz.sum(0)


def mlp(x, w1, b1, w2, b2, dy, activation):
    """y, dx, dw1, db1, dw2, db2 for matrices."""
    z, dh = x @ w1 + (0 if b1 is None else b1), dy @ w2.T
    if activation in GATED:
        gate, other = np.split(z, 2, axis=1)
        opened, slope = activate(gate, GATED[activation])
        h, dz = opened * other, np.concatenate([dh * other * slope, dh * opened], axis=1)
    else:
        h, slope = activate(z, activation)
        dz = dh * slope
    return h @ w2 + (0 if b2 is None else b2), dz @ w1.T, x.T @ dz, dz.sum(0), h.T @ dy, dy.sum(0)


def norm(x, w, b, dy, centered, epsilon=1e-5):
    """y, dx, dw, db over the last axis of a matrix."""
    w = 1 if w is None else w
    deviation = x - x.mean(1, keepdims=True) if centered else x
    rstd = 1 / np.sqrt((deviation**2).mean(1, keepdims=True) + epsilon)
    normal, g = deviation * rstd, dy * w
    dx = g - normal * (g * normal).mean(1, keepdims=True)
    if centered:
        dx = dx - g.mean(1, keepdims=True)
    return normal * w + (0 if b is None else b), dx * rstd, (dy * normal).sum(0), dy.sum(0)


def partial_sum(xs, start, length, dy):
    """y, and the gradient of each input."""
    start = start + xs[0].shape[-1] if start < 0 else start
    window = np.s_[..., start : None if length == -1 else start + length]
    dx = np.zeros_like(xs[0])
    dx[window] = dy
    return sum(x[window] for x in xs), dx
