"""DALI forecasts: speed and accuracy beside DerivKit, memory, and the time of each interface.

python benchmarks/dali.py [posterior] [memory] [derivatives] [refits] [interfaces]
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import resource
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import yaml

from fieldshift.dali import Forecast, Model
from fieldshift.dali.derivatives.stencil import call_limit

ROOT = Path(__file__).parents[1]
FIDUCIAL, SIGMA = 0.2, 0.05


def weights(size, points):
    return np.random.default_rng(size).normal(size=(2, size, points)) / np.sqrt(size)


class Smooth:
    """exp(θa) + sin(θb), whose third derivatives are known. It counts its calls."""

    def __init__(self, size, points):
        self.a, self.b = weights(size, points)
        self.theta, self.calls = np.full(size, FIDUCIAL), 0
        rows = np.arange(points)
        self.covariance = SIGMA**2 * 0.5 ** np.abs(rows[:, None] - rows)
        self.template = 3 * SIGMA * np.cos(rows / 7) / np.sqrt(points) + 0.01 * self.a[0]

    def __call__(self, theta):
        self.calls += 1
        return np.exp(theta @ self.a) + np.sin(theta @ self.b)

    def third(self):
        parts = (self.a, np.exp(self.theta @ self.a)), (self.b, -np.cos(self.theta @ self.b))
        return sum(np.einsum("ar,br,cr,r->rabc", w, w, w, factor) for w, factor in parts)

    def forecast(self, *, vectorized=False):
        parameters = {f"p{i}": value for i, value in enumerate(self.theta)}
        return Forecast(Model(self, vectorized=vectorized), parameters, self.covariance)


def best(call, repeats=5):
    return min(timeit.repeat(call, number=1, repeat=repeats))


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def posterior():
    """With derivatives in hand, at 15 parameters and 200 data points."""
    from derivkit.forecasting.expansions import build_logposterior_dali

    model = Smooth(15, 200)
    forecast = model.forecast()
    expansion, bias = forecast.expansion, forecast.bias(model.template)
    groups = {1: ["F"], 2: ["D1", "D2"], 3: ["T1", "T2", "T3"]}
    tensors = {order: tuple(map(expansion.tensor, names)) for order, names in groups.items()}
    offsets = forecast.sigma * np.random.default_rng(0).normal(size=(4096, 15))

    def theirs():
        point = model.theta + offsets[0]
        return build_logposterior_dali(point, model.theta, tensors, forecast_order=3)

    assert np.isclose(theirs(), expansion.log_likelihood(offsets[:1])[0])
    one = best(theirs)
    point = best(lambda: expansion.log_likelihood(offsets)) / len(offsets)
    shifts = best(lambda: (bias.approximate("series"), bias.approximate("laplace")), 20)
    print(f"DerivKit's triplet log-posterior, one point: {one * 1e3:.1f} ms")
    print(f"Ours, one point of a batch: {point * 1e6:.1f} µs, 1/{one / point:.0f} of that")
    print(f"A series and a Laplace shift: {shifts * 1e3:.2f} ms, 1/{one / shifts:.0f} of that")


def peak_memory():
    model = Smooth(30, 1000)
    forecast = model.forecast()
    for estimator in ("map", "mean"):
        assert forecast.shift(model.template, estimator=estimator).method
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory():
    """In a process of its own, whose peak is then this forecast's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        peak = pool.submit(peak_memory).result()
    print(f"30 parameters, 1,000 data points, MAP and mean: {peak:.0f} MiB")


def derivatives():
    """Calls, time and the relative error of the triplet tensor T1, in units of σ."""
    from derivkit import ForecastKit

    print("parameters  engine              calls   seconds  error of T1  of third derivatives")
    for size in (2, 4, 6, 10, 15):
        model = Smooth(size, 40)
        forecast, seconds = timed(model.forecast)
        calls, scale = model.calls, np.einsum("a,b,c->abc", *[forecast.sigma] * 3)
        third = forecast.whiten(model.third().T)
        miss = forecast.expansion.derivative(3) - third
        error = np.linalg.norm(miss.T * scale) / np.linalg.norm(third.T * scale)
        exact = np.einsum("ar,bcdr->abcd", forecast.expansion.first, third)
        exact = sum(exact.swapaxes(0, axis) for axis in range(4)) / 4
        units = np.multiply.outer(forecast.sigma, scale)
        rows = [("fieldshift", calls, seconds, forecast.expansion.tensor("T1"), f"{error:.0e}")]
        assert calls <= call_limit(size)
        for method in (None, "finite") if size <= 10 else ():
            model.calls, kit = 0, ForecastKit(model, model.theta, model.covariance)
            tensors, seconds = timed(lambda k=kit, m=method: k.dali(method=m, forecast_order=3))
            rows.append(
                (f"DerivKit {method or 'default'}", model.calls, seconds, tensors[3][0], "")
            )
        for engine, calls, seconds, tensor, direct in rows:
            wrong = np.linalg.norm((tensor - exact) * units) / np.linalg.norm(exact * units)
            print(f"{size:10}  {engine:17} {calls:7,} {seconds:9.3f}  {wrong:11.0e}  {direct}")


def refits():
    """Model calls for one best fit, beside SciPy's by default and with σ as its scales.

    The misses are from SciPy's fit or, for a noisy code, from Gauss–Newton steps that go on from
    it with differences of 0.3σ.
    """
    sys.path.insert(0, str(ROOT / "tests" / "dali"))
    from cases import BAO_PARAMETERS, Desi, Shear

    print("case               shift  ours  SciPy  scaled  our miss  SciPy's  our error  (in σ)")
    if (folder := ROOT.parent / "shared" / "data").is_dir():
        desi = Desi(folder)
        forecast = Forecast(desi, BAO_PARAMETERS, desi.covariance)
        for percent in (0.5, 1, 2):
            _refit(f"DESI, {percent}%", desi, forecast, percent / 100 * desi.template)
    shear = Shear(bins=3)
    forecast = Forecast(shear, shear.parameters, shear.covariance)
    # Gas that is blown out of haloes lowers the power at high multipoles.
    lowered = np.tile(1 / (1 + (1000 / shear.MULTIPOLES) ** 2), len(shear.pairs[0]))
    for percent in (3, 10):
        template = -percent / 100 * lowered * forecast.derivatives.prediction
        _refit(f"shear, 11, {percent}%", shear, forecast, template)


def _refit(name, model, forecast, template):
    from scipy.optimize import least_squares

    space, calls = forecast.space, []
    data, before = forecast.derivatives.prediction + template, forecast.checking_calls
    ours = forecast.bias(template).true.maximum(1)

    def residuals(theta):
        calls[-1] += 1
        return np.append(
            forecast.whiten(model(theta) - data), (theta - space.fiducial) @ space.prior
        )

    fits, bounds = [], (space.fiducial + space.lower, space.fiducial + space.upper)
    for scale in (1, forecast.sigma):
        calls.append(0)
        fits.append(least_squares(residuals, space.fiducial, bounds=bounds, x_scale=scale))
    theirs = min(fits, key=lambda fit: fit.cost).x - space.fiducial
    counts = f"{forecast.checking_calls - before:5} {calls[0]:6} {calls[1]:7}"
    errors, best = np.linalg.norm(ours.errors, axis=0), theirs
    steps = 0.3 * forecast.expansion.root
    for _ in range(3 if forecast.noise > 1e-6 else 0):
        point = space.fiducial + best
        slopes = np.array([residuals(point + step) - residuals(point - step) for step in steps]) / 2
        best = best - np.linalg.lstsq(slopes.T, residuals(point))[0] @ steps
    sizes = np.abs([ours.offset, ours.offset - best, theirs - best, errors] / forecast.sigma).max(1)
    print(f"{name:17} {sizes[0]:6.2f} {counts}", *(f"{x:9.0e}" for x in sizes[1:]), flush=True)


def interfaces():
    """One systematic, with a model that takes one point a call and a dense covariance."""
    print("parameters  points  Python: derivatives  MAP    mean  workflow: MAP  rerun  (seconds)")
    for size, points in ((2, 13), (2, 3000), (10, 200), (30, 3000)):
        model = Smooth(size, points)
        forecast, setup = timed(model.forecast)
        bias = forecast.bias(model.template)
        peak, mean = (timed(lambda e=e, b=bias: b.shift(estimator=e))[1] for e in ("map", "mean"))
        with tempfile.TemporaryDirectory() as name:
            command = [sys.executable, "-m", "fieldshift", "run", _write_study(model, Path(name))]
            first, again = (
                timed(lambda c=command: subprocess.run(c, check=True, capture_output=True))[1]
                for _ in range(2)
            )
        times = f"{setup:19.2f} {peak:5.2f} {mean:6.2f} {first:14.1f} {again:6.1f}"
        print(f"{size:10} {points:7}  {times}", flush=True)


def _write_study(model, folder):
    np.save(folder / "weights.npy", [model.a, model.b])
    np.save(folder / "covariance.npy", model.covariance)
    np.savetxt(folder / "template.txt", model.template)
    (folder / "model.py").write_text(
        "import numpy as np\n"
        "a, b = np.load('weights.npy')\n"
        "def predict(theta): return np.exp(theta @ a) + np.sin(theta @ b)\n"
    )
    study = {
        "kind": "dali",
        "model": "model.py:predict",
        "parameters": {f"p{i}": FIDUCIAL for i in range(len(model.theta))},
        "covariance": "covariance.npy",
        "systematics": {"wiggle": "template.txt"},
    }
    text = yaml.safe_dump({"studies": {"forecast": study}}, sort_keys=False)
    (folder / "config.yaml").write_text(text)
    return folder / "config.yaml"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (posterior, memory, derivatives, refits, interfaces)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
