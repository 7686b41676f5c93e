# A model with some displacement terms of fourth order, but no bias operator of that order.
studies:
  subtracted: &fourth_order      # by quadrature
    kind: operators
    box: 800
    growth: 0.66
    cutoff: 0.12
    define:
      sss_delta: s[i] * s[j] * s[l] * d[i,j,l](delta)
      s2_grad_delta2: s2[i] * d[i](delta2)
      s_grad_delta3: s[i] * d[i](delta3)
      delta4: delta**4
      g2_squared: g2**2
      delta_k3: delta * k3
    kept: [sss_delta, s2_grad_delta2, s_grad_delta3]
    missing: [delta4, g2_squared, delta_k3]

  unsubtracted:                  # on the lattice
    <<: *fourth_order
    subtract: none
    realizations: 32
