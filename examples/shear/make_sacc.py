"""Writes shear.fits, a made-up survey with no noise in its data and a Gaussian covariance.

It has 14,000 square degrees, and 12 galaxies per square arcminute in three equal bins.
"""

import numpy as np
import sacc
from shear import spectra

SKY_FRACTION, BINS = 0.34, (0.45, 0.8, 1.3)
SHAPE_NOISE = 0.26**2 / (12 / len(BINS) * (180 * 60 / np.pi) ** 2)
EDGES = np.geomspace(30, 5000, 19)
ell = np.sqrt(EDGES[1:] * EDGES[:-1]).round()
i, j = np.triu_indices(len(BINS))

survey, z = sacc.Sacc(), np.linspace(0.1, 3, 146)
for number, centre in enumerate(BINS):
    galaxies = (z - z[0]) ** 2 * np.exp(-(((z - centre) / (0.1 + 0.1 * centre)) ** 2) / 2)
    survey.add_tracer("NZ", f"source{number}", z, galaxies / np.trapezoid(galaxies, z))
for one, other in zip(i, j, strict=True):
    survey.add_ell_cl("galaxy_shear_cl_ee", f"source{one}", f"source{other}", ell, 0 * ell)
survey.save_fits("shear.fits", overwrite=True)

survey.mean = spectra(0.31, 0.81, 0.965, 0.68, 0.5, 0, 0, 0, baryons=0, file="shear.fits")
total = np.empty((len(BINS), len(BINS), len(ell)))
total[i, j] = total[j, i] = survey.mean.reshape(len(i), -1) + SHAPE_NOISE * (i == j)[:, None]
blocks = total[i][:, i] * total[j][:, j] + total[i][:, j] * total[j][:, i]
modes = SKY_FRACTION * np.diff(EDGES**2)
covariance = np.einsum("pql,lm->plqm", blocks / modes, np.eye(len(ell)))
survey.add_covariance(covariance.reshape(len(survey), -1))
survey.save_fits("shear.fits", overwrite=True)
