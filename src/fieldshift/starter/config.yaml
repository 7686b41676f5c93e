# Two small studies that run as they stand: `fieldshift run config.yaml`.
# Paths are relative to this file. Each study writes to results/<its name>/.
results: results

studies:
  # How well must I calibrate my supernovae, so that w0 shifts by under 0.3σ?
  supernovae:
    kind: dali
    model: supernovae.py:distance_moduli  # predict(theta, **options) -> one value for each bin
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
    requirement: {parameters: [w0], fraction: 0.3}
    pairs: [[w0, wa]]

  # Which third-order operators can my galaxy survey drop? Units are Mpc/h and h/Mpc.
  galaxies:
    kind: operators
    # power: pk.dat                       # a linear spectrum from CAMB or CLASS; default: bundled
    volume: 8.0e+9
    growth: 0.66                          # multiplies the field, so the spectrum by its square
    b1: 2
    noise: 2500                           # shot noise 1/n
    cutoff: [0.1, 0.15]
    define:                               # the five displacement terms share one amplitude
      displacement: -s2_grad_delta + ss_hess_delta/2 + sgs_grad_delta - s_grad_delta2 - 2/7 * s_grad_g2
    kept: [displacement]
    missing: [delta3, k3, o_td, delta_g2]
    methods: [quadrature]                 # `lattice` draws Gaussian fields instead, with noise: 0
