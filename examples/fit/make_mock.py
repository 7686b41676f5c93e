"""Makes a mock galaxy field with a σ8 that is 10% low, and a config that fits it both ways.

python make_mock.py my_mock
fieldshift run my_mock/config.yaml
"""

import sys
from pathlib import Path

import numpy as np

from fieldshift.forward import LagrangianModel
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.measurement import grid_from_modes
from fieldshift.operators import build_operators

BOX, CUTOFF, GROWTH, NOISE = 400, 0.2, 0.66, 2500
TRUTH = {"alpha": 0.9, "b1": 2, "delta2": 0.3, "g2": -0.2}
CONFIG = f"""\
studies:
  known: &known
    kind: fit
    box: {BOX}
    growth: {GROWTH}
    cutoff: [0.1, 0.15, {CUTOFF}]
    cutoff_ratio: 1
    field: galaxies.npy
    initial_field: linear.npy
    kept: [laplacian_delta, delta2, g2]

  unknown:
    <<: *known
    cutoff: {CUTOFF}
    initial_field: null
    noise: {NOISE}
    priors: {{laplacian_delta: 20}}
"""

folder = Path(sys.argv[1] if sys.argv[1:] else "my_mock")
folder.mkdir(parents=True, exist_ok=True)
power, lattice = PowerSpectrum.default(), Lattice(box=BOX, cutoff=CUTOFF)
epsilon = power.grown(GROWTH).variance(CUTOFF)
model = LagrangianModel(lattice, lattice, build_operators(["delta2", "g2"]), epsilon=epsilon)

linear = lattice.radial(lambda k: np.sqrt(power(k) / BOX**3)) * lattice.white_noise(1, 0)
noise = np.sqrt(NOISE / BOX**3) * lattice.white_noise(1, 0, stream=1)
galaxies = model(GROWTH * linear, model.scaled(TRUTH)) + noise

np.save(folder / "linear.npy", grid_from_modes(lattice, linear, 32))
np.save(folder / "galaxies.npy", grid_from_modes(lattice, galaxies, 32))
(folder / "config.yaml").write_text(CONFIG)
print(f"Now run: fieldshift run {folder / 'config.yaml'}")
