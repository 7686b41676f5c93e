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
    cutoff: [0.04, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25]
    define:
      displacement: -s2_grad_delta + ss_hess_delta/2 + sgs_grad_delta - s_grad_delta2 - 2/7 * s_grad_g2
    kept: [displacement]
    missing: *bias
