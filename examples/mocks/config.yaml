# What does leaving the tidal bias out of a second-order analysis do to σ8?
# Run it with `fieldshift run config.yaml`; docs/mocks.md explains every key.
results: results
studies:
  without_tides:
    kind: mocks
    growth: 0.2           # keeps ε = ⟨δ²⟩ small enough for the posterior to be single-valued
    box: 600
    cutoff: 0.1
    b1: 1.5
    truth: {f2: 1.5, delta2: 0.2, g2: -0.3}   # f2 = b1: the true σ8 is the spectrum's own
    kept: [f2, delta2]    # g2 is left out
    realizations: 32      # for Y and A
    sweep: [0.05, 0.2, 0.5, 1]   # A⁻¹Y at other growths too
    alpha_pairs: 3        # the shift in σ8, from the exact posterior
    curvatures: 6         # the posterior's mean curvature, beside A
    fits: 2               # full fits of single mocks
