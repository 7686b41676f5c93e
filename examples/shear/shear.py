"""Tomographic cosmic shear from pyccl, for the tracers and multipoles of a SACC file."""

from functools import cache

import numpy as np
import pyccl
import sacc

OMEGA_B = 0.049
read = cache(sacc.Sacc.load)


def spectra(omega_m, sigma8, n_s, h, alignment, dz0, dz1, dz2, baryons, file):
    """C_ℓ at each data point. ``baryons`` scales the feedback of Schneider and Teyssier (2015)."""
    survey = read(file)
    cosmology = pyccl.Cosmology(
        Omega_c=omega_m - OMEGA_B,
        Omega_b=OMEGA_B,
        h=h,
        sigma8=sigma8,
        n_s=n_s,
        transfer_function="eisenstein_hu",
    )
    power = cosmology.get_nonlin_power()
    if baryons:
        a, log_k, values = power.get_spline_arrays()
        boost = pyccl.BaryonsSchneider15().boost_factor(cosmology, np.exp(log_k), a)
        power = pyccl.Pk2D(a_arr=a, lk_arr=log_k, pk_arr=np.log(values) + baryons * np.log(boost))
    tracers = {
        name: pyccl.WeakLensingTracer(
            cosmology,
            dndz=(sources.z + shift, sources.nz),
            ia_bias=(sources.z + shift, np.full(len(sources.z), alignment)),
        )
        for (name, sources), shift in zip(survey.tracers.items(), (dz0, dz1, dz2), strict=True)
    }
    prediction = np.empty(len(survey))
    for one, other in survey.get_tracer_combinations():
        ell, _, rows = survey.get_ell_cl("galaxy_shear_cl_ee", one, other, return_ind=True)
        prediction[rows] = cosmology.angular_cl(tracers[one], tracers[other], ell, p_of_k_a=power)
    return prediction
