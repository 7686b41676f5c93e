# The papers' tables. `./run` builds them all; docs/config.md explains the keys.
results: results

studies:
  # Table 1 of Schmidt (2025), with the conventions that reproduce it (docs/method.md).
  field_table1:
    kind: operators
    box: 2000
    cutoff: 0.2
    define:
      s2_grad_delta: 1/7 * d[i](inverse_laplacian(delta2 - 3/2 * g2)) * d[i](delta)
      o_td: 8/21 * K[i,j] * d[i,j](inverse_laplacian(delta2 - 3/2 * g2))
    kept: &displacement [s2_grad_delta, ss_hess_delta, sgs_grad_delta, s_grad_delta2, s_grad_g2]
    missing: &bias [delta3, k3, o_td, delta_g2]
    jacobian: false
    subtract: [delta3]
    realizations: 64
    ranks: 2
    beside_published: true

  # The same table with the standard operators and both terms of A.
  field_complete:
    kind: operators
    box: 1000
    cutoff: 0.2
    kept: *displacement
    missing: *bias
    realizations: 48
    ranks: 2
    beside_published: true
    full: {box: 2000, realizations: 128}

  # Up to which cutoff can a survey like DESI's red galaxies drop each bias operator, if the five
  # displacement terms share one amplitude?
  field_sweep:
    kind: operators
    volume: 8.0e+9
    growth: 0.66
    b1: 2
    noise: 2500
    cutoff: [0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25]
    define:
      displacement: -s2_grad_delta + ss_hess_delta/2 + sgs_grad_delta - s_grad_delta2 - 2/7 * s_grad_g2
    kept: [displacement]
    missing: *bias

  # The benchmark of the DALI paper: its Tables 2 to 7 and Figures 1 to 8 (docs/dali-method.md).
  dali_benchmark:
    kind: dali
    model: fieldshift.dali.benchmark:predict
    vectorized: true
    parameters:
      u: {fiducial: 0.15, bounds: [-2, 2]}
      v: {fiducial: 0.05, bounds: [-2, 2]}
    covariance: [[0.0100, 0.0024], [0.0024, 0.0064]]
    systematics:
      alpha: [0.020, -0.003]
      beta: [0.003, 0.016]
      alpha+beta: {sum: [alpha, beta]}
    amplitudes: &amplitudes [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
    estimators: [map, mean]
    samples: [15]
    seed: 96
    mcmc: {walkers: 32, steps: 5000, amplitudes: [0, 5, 10, 15, 20]}
    paper: {grid: 921}
    full:
      mcmc: {steps: 60000, amplitudes: *amplitudes}
      paper: {grid: 2301}
