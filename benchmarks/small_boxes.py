"""Time a value and gradient of the third-order Eulerian model in small boxes.

python benchmarks/small_boxes.py [--box 620 2000] [--released CHECKOUT]

With --released, the same is timed in a checkout of version 0.1, whose route is the mocks' model.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from harness import ONE_THREAD, result

from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators
from fieldshift.posterior import ForwardModel, physical_coefficients

CUTOFF = 0.1


def current(lattice, delta):
    from fieldshift.forward import EulerianModel

    kept, missing = build_operators(["delta2", "g2"]), build_operators(["delta3"])
    model = EulerianModel(lattice, lattice, kept, missing=missing)
    theta = model.scaled({"b1": 2, "delta2": 0.3, "g2": -0.2})

    def value_and_gradient():
        value, vjp = model.value_and_vjp(delta, theta)
        return vjp(value)

    return value_and_gradient


def released(lattice, delta):
    coefficients = physical_coefficients(b1=2, b2=0.3, bG2=-0.2, order=3)
    model = ForwardModel(lattice, build_operators(coefficients), PowerSpectrum.default())
    biased = model.at(coefficients)

    def value_and_gradient():
        value = biased.pair(delta)[0]
        return biased.response * value + sum(t.pulled(b, delta, value) for t, b in biased.active)

    return value_and_gradient


def measure(route, box):
    lattice = Lattice(box=box, cutoff=CUTOFF)
    call, seconds = route(lattice, lattice.white_noise(1, 0) * (2000 / box**3) ** 0.5), []
    gradient = call()
    while len(seconds) < 3 or sum(seconds) < 1:
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return lattice.mode_count, min(seconds), float(lattice.gram(gradient, gradient))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--box", type=float, nargs="+", default=[620, 1000, 1400, 2000])
    parser.add_argument("--released", type=Path)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        raise SystemExit(print(json.dumps(measure(released, args.box[0]))))
    for box in args.box:
        modes, seconds, norm = measure(current, box)
        line = f"{modes} modes: {1e3 * seconds:.3g} ms, {1e6 * seconds / modes:.2f} µs a mode"
        if args.released:
            command = [sys.executable, __file__, "--child", "--box", str(box)]
            environment = ONE_THREAD | {"PYTHONPATH": str(args.released / "src")}
            _, before, its_norm = result(
                subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
            )
            assert abs(its_norm / norm - 1) < 1e-4, "the two gradients differ"
            line += f", {before / seconds:.1f} times as fast as the release's {1e3 * before:.3g} ms"
        print(line, flush=True)
