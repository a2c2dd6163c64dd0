"""The elementwise functions in NumPy's widest types."""

import ml_dtypes
import numpy as np
from tensors import dtype_of, numpy_dtype
from views import COMPLEXES, INTEGERS, REALS, to_numpy

TYPES = {
    "add": ["bool", *REALS, *COMPLEXES],
    "subtract": REALS + COMPLEXES,
    "multiply": ["bool", *REALS, *COMPLEXES],
    "divide": ["bool", *REALS, *COMPLEXES],
    "copysign": ["bool", *REALS],
    "remainder": REALS + COMPLEXES,
    **dict.fromkeys(["maximum", "minimum", "floor_divide", "heaviside", "fmax", "fmin"], REALS),
}


def widest(array):
    array = np.asarray(array)
    kind = "int64" if array.dtype.name in INTEGERS else "float64"
    return array.astype("complex128" if array.dtype.kind == "c" else kind)


def nearest_multiple(x, y):
    def away_from_zero(part):
        return np.trunc(part + np.copysign(0.5, part))

    return away_from_zero((x / y).real) + 1j * away_from_zero((x / y).imag)


@np.errstate(all="ignore")
def value(name, x, y):
    x, y = widest(x), widest(y)
    integers = x.dtype == y.dtype == np.int64
    if name == "remainder" and "c" in (x.dtype.kind, y.dtype.kind):
        return x - nearest_multiple(x, y) * y
    if name == "copysign" and integers:
        return np.where((x < 0) == (y < 0), x, -x)
    if name == "heaviside" and integers:
        return np.where(x == 0, y, x > 0)
    return getattr(np, name)(x, y)


@np.errstate(all="ignore")
def slopes(name, x, y):
    x, y = np.broadcast_arrays(widest(x), widest(y))
    return {
        "add": lambda: (1, 1),
        "subtract": lambda: (1, -1),
        "multiply": lambda: (y, x),
        "divide": lambda: (1 / y, -x / y**2),
        "copysign": lambda: (np.sign(x) * np.copysign(1, y), 0),
        "remainder": lambda: (1, -np.floor(x / y)),
        "maximum": lambda: ((x > y) + (x == y) / 2, (x < y) + (x == y) / 2),
        "minimum": lambda: ((x < y) + (x == y) / 2, (x > y) + (x == y) / 2),
        "heaviside": lambda: (0, x == 0),
        "fmax": lambda: (x >= y, x < y),
        "fmin": lambda: (x <= y, x > y),
    }[name]()


def summed_to(shape, terms):
    padded = [1] * (terms.ndim - len(shape)) + list(shape)
    return terms.sum(tuple(a for a, extent in enumerate(padded) if extent == 1)).reshape(shape)


@np.errstate(all="ignore")
def assert_rounds_to(actual, exact, dtype, ulps=0, size=None):
    """With no `ulps`, the value must be the correctly rounded one. `size` sets what an ulp is."""
    assert dtype_of(actual) == dtype
    assert tuple(actual.shape) == np.shape(exact)
    got, expected = widest(to_numpy(actual)), widest(np.asarray(exact).astype(numpy_dtype(dtype)))
    if not ulps or dtype in ("bool", *INTEGERS):
        return np.testing.assert_array_equal(got, expected)
    limits = ml_dtypes.finfo(numpy_dtype(dtype))
    allowed = ulps * (
        float(limits.eps) * np.abs(exact if size is None else size)
        + float(limits.smallest_subnormal)
    )
    right = (np.abs(got - exact) <= allowed) | (got == expected) | (np.isnan(got) & np.isnan(exact))
    assert right.all(), (got[~right][:5], expected[~right][:5])
