# The papers' tables. `./run` builds them all; docs/config.md explains the keys.
results: results

studies:
  # For a survey like DESI's red galaxies: up to which k_max does 2LPT with second-order bias give
  # an unbiased σ8, and with what error? The cubic coefficients are made up.
  field_survey:
    title: "A galaxy survey: the error on σ8, and its shifts"
    kind: survey
    volume: 8.0e+9
    growth: 0.66
    b1: 2
    noise: 2500
    cutoff: [0.1, 0.125, 0.16, 0.2]
    kept: [laplacian_delta, delta2, g2]
    missing: [delta3, delta_g2, k3, o_td, poisson_noise]
    coefficients: {delta3: 0.05, delta_g2: 0.1, k3: 0.3, o_td: 0.2}
    priors: {laplacian_delta: 20}
    full: {cutoff: [0.08, 0.09, 0.1, 0.11, 0.125, 0.14, 0.16, 0.18, 0.2, 0.25], accuracy: 0.025}

  # Table 1 of Schmidt (2025), with the conventions that reproduce it (docs/method.md).
  field_table1:
    title: Table 1 of the field-level paper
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
    title: Table 1 with standard operators and both terms of A
    kind: operators
    box: 1000
    cutoff: 0.2
    kept: *displacement
    missing: *bias
    realizations: 8
    ranks: 2
    beside_published: true
    full: {box: 2000, realizations: 16}

  # Eq. 3.19 on mock galaxy fields, and how it fails as the amplitude grows.
  field_y:
    title: Second-order coefficients from mock galaxy fields
    kind: mocks
    growth: 0.03
    box: 1500
    cutoff: 0.1
    truth: {f2: 1, delta2: 0.2, g2: -0.3}
    kept: [f2, delta2, g2]
    realizations: 32
    sweep: [0.03, 0.1, 0.2, 0.3, 0.45, 0.61, 0.8, 1]
    full: {box: 2000, realizations: 256}

  # Eq. 3.23, with cubic bias left out of the analysis; and every other claim of sections 2 to 4.
  field_y3:
    title: Third-order mocks, and the field-level paper's claims
    kind: mocks
    growth: 0.03
    box: 1500
    cutoff: 0.1
    truth:
      {laplacian_delta: 5, f2: 1, delta2: 0.2, g2: -0.3, f3: 1, delta2_3: 0.2, g2_3: -0.3, delta3: 2}
    kept: [f3, delta2_3, g2_3]
    realizations: 12
    claims: true
    full: {box: 2000, realizations: 128}

  # The shift in σ8 if G2 is left out: from the exact posterior, and from DALI with A.
  field_sigma8:
    title: The shift in σ8 without noise, if G2 is left out
    kind: mocks
    growth: 0.1
    box: 600
    cutoff: 0.1
    truth: {f2: 1, delta2: 0.2, g2: -0.3}
    kept: [f2, delta2]
    realizations: 64
    alpha_pairs: 8
    curvatures: 8
    full: {box: 1500, alpha_pairs: 16}

  # The benchmark of the DALI paper: its Tables 2 to 7 and Figures 1 to 8 (docs/dali-method.md).
  dali_benchmark:
    title: The benchmark of the DALI paper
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

# Studies that only `--full` runs.
full:
  studies:
    # The same at third order, with O_td left out.
    field_sigma8_third:
      title: The shift in σ8 without noise, if O_td is left out
      kind: mocks
      growth: 0.3
      box: 800
      cutoff: 0.1
      subtract: none
      truth: {f2: 1, delta2: 0.2, g2: -0.3, f3: 1, delta2_3: 0.2, g2_3: -0.3, o_td: 0.5}
      kept: [f3, delta2_3, g2_3]
      realizations: 32
      alpha_pairs: 4

    # An ensemble of full fits, and the exact curvature beside A.
    field_fits:
      title: An ensemble of noise-free fits
      kind: mocks
      growth: 0.3
      box: 1500
      cutoff: 0.1
      truth: {f2: 1, delta2: 0.2, g2: -0.3}
      kept: [f2, delta2, g2]
      curvatures: 16
      fits: 128
