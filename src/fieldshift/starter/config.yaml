# Two small studies that run as they stand: `fieldshift run config.yaml`.
# Paths are relative to this file. Each study writes to results/<its name>/.
results: results

studies:
  # How well must I calibrate my supernovae, so that w0 shifts by under 0.3σ?
  supernovae:
    title: The calibration of my supernovae
    kind: dali
    model: supernovae.py:distance_moduli  # takes theta, or parameters by name; gives each bin
    options:
      redshifts: [0.03, 0.07, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 1.0, 1.2]
    parameters:                           # in the order of theta
      omega_m: {fiducial: 0.3, bounds: [0.01, 0.99], prior_sigma: 0.01}
      w0: {fiducial: -1, bounds: [-3, 1]}
      wa: {fiducial: 0, bounds: [-3, 2]}  # `fixed: true` holds a parameter at its fiducial value
      offset: {fiducial: 0}               # the absolute magnitude
    covariance: covariance.txt            # a square table, N then N² values, variances, or .npy
    systematics:                          # the error in each bin at amplitude 1, here in mag
      low_z_offset: [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]
      drift: {template: drift.txt, column: mag}
    amplitudes: [0.005, 0.01, 0.02]
    estimators: [map]                     # add `mean` for the posterior mean
    requirement: {parameters: [w0], fraction: 0.3}  # or `pairs: [[w0, wa]]`, for their joint shift
    pairs: [[w0, wa]]

  # Up to which k_max can my galaxy survey drop cubic bias before σ8 is biased, and what error
  # does it get? Units are Mpc/h and h/Mpc.
  galaxies:
    title: Cubic bias in my galaxy survey
    kind: survey
    # power: pk.dat                       # a linear spectrum from CAMB or CLASS; default: bundled
    volume: 8.0e+9
    growth: 0.66                          # multiplies the field, so the spectrum by its square
    # growth_rate: 0.8                    # f, which puts the survey in redshift space
    b1: 2
    noise: 2500                           # shot noise 1/n
    cutoff: [0.1, 0.15]                   # k_max
    kept: [laplacian_delta, delta2, g2]   # fitted, besides σ8, b1 and the noise
    missing: [delta3, delta_g2]           # in the data, but not in the model; try poisson_noise
    coefficients: {delta3: 0.05, delta_g2: -0.03}   # the true values, here made up
    priors: {laplacian_delta: 20}         # Gaussian σ; the noise has 10% by default
    accuracy: 0.1                         # the relative numerical error of σ(σ8); default 0.05
