# How far does each cubic bias shift the coefficient of the third-order displacement terms, at
# leading order and with lower orders fixed? For a survey's σ8, see examples/survey.
studies:
  red_galaxies:
    kind: operators
    volume: 8e9          # (Mpc/h)³
    growth: 0.66         # D(z = 0.8), since the bundled spectrum is at z = 0
    b1: 2
    noise: 2500          # 1/n, in (Mpc/h)³
    cutoff: [0.03, 0.05, 0.07, 0.1, 0.12, 0.15, 0.2]
    define:
      # The five displacement terms of δ⁽³⁾ share one amplitude.
      displacement: -s2_grad_delta + ss_hess_delta/2 + sgs_grad_delta - s_grad_delta2 - 2/7 * s_grad_g2
    kept: [displacement]
    missing: [delta3, k3, o_td, delta_g2]
    coefficients: {delta3: 0.1, k3: 0.2, o_td: 0.5, delta_g2: 0.3}   # made up: put your tracer's
    threshold: 0.5       # in σ
