"""The generated FFTs against NumPy's."""

from ctypes import CFUNCTYPE, c_void_p

import numpy as np
import pytest

from fieldshift.lattice._simd.fourier import lane_transform
from fieldshift.lattice._simd.lanes import WIDE
from fieldshift.lattice.grid import _fastest

SAMPLE = [3, 14, 23, 45, 128, 270]
CHOSEN = sorted({_fastest(smallest) for smallest in range(3, 1025)} - set(SAMPLE))


def transformed(values, extent, dtype, forward):
    source = np.stack([values.real, values.imag], axis=1).astype(dtype)
    target = np.zeros_like(source)
    modes, points = (target, source) if forward else (source, target)
    address = lane_transform(len(values), extent, np.dtype(dtype), forward=forward)
    CFUNCTYPE(None, c_void_p, c_void_p)(address)(modes.ctypes, points.ctypes)
    return target[:, 0] + 1j * target[:, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "length", SAMPLE + [pytest.param(n, marks=pytest.mark.long) for n in CHOSEN]
)
def test_each_lane_is_transformed_as_numpy_does(length, dtype):
    values = np.random.default_rng(length).normal(size=(length, 2 * WIDE)).view(complex)
    tolerance = {"atol": 20 * np.finfo(dtype).eps * np.sqrt(length), "rtol": 0}
    for extent in (length - 1) // 4, (length - 1) // 2:
        inside = (np.minimum(np.arange(length), length - np.arange(length)) <= extent)[:, None]
        points = transformed(inside * values, extent, dtype, forward=False)
        expected = np.fft.ifft(inside * values, axis=0, norm="forward")
        np.testing.assert_allclose(points, expected, **tolerance)
        modes = inside * transformed(values, extent, dtype, forward=True)
        np.testing.assert_allclose(modes, inside * np.fft.fft(values, axis=0), **tolerance)
