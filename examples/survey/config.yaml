# Three samples like DESI's, in redshift space: `fieldshift run config.yaml`.
# The volumes, densities and b1 are round numbers near the survey's. All other coefficients are
# made up. `growth` and `growth_rate` are those of the bundled spectrum's cosmology.
studies:
  red_galaxies: &sample                # z = 0.8
    title: Luminous red galaxies
    kind: survey
    volume: 8.0e+9
    growth: 0.66
    growth_rate: 0.83
    b1: 2
    noise: 2500
    cutoff: [0.1, 0.14]
    kept: [laplacian_delta, k2_mu2_delta, delta2, g2]
    missing: [delta3, delta_g2, poisson_noise]
    coefficients: {delta2: -0.3, g2: -0.1, delta3: 0.1, delta_g2: 0.1}
    priors: {laplacian_delta: 20, k2_mu2_delta: 30}
    accuracy: 0.1

  emission_line_galaxies:              # z = 1.3
    <<: *sample
    title: Emission-line galaxies
    volume: 1.2e+10
    growth: 0.54
    growth_rate: 0.91
    b1: 1.4
    noise: 3000
    coefficients: {delta2: -0.3, delta3: 0.1, delta_g2: 0.1}

  quasars:                             # z = 1.5
    <<: *sample
    title: Quasars
    volume: 3.0e+10
    growth: 0.5
    growth_rate: 0.93
    b1: 2.3
    noise: 35000
    cutoff: [0.15, 0.2]
    coefficients: {delta2: 0.1, g2: -0.2, delta3: -0.1, delta_g2: 0.1}
