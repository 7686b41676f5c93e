# How well must supernovae and BAO be calibrated to measure w0 and wa? All errors are made up.
results: results

studies:
  dark_energy:
    kind: dali
    parameters:
      omega_m: {fiducial: 0.31, bounds: [0.05, 0.7], label: '\Omega_\mathrm{m}'}
      h: {fiducial: 0.68, bounds: [0.4, 1], label: h}
      ombh2: {fiducial: 0.0224, bounds: [0.01, 0.04], label: '\Omega_\mathrm{b} h^2'}
      w0: {fiducial: -1, bounds: [-3, 1], label: w_0}
      wa: {fiducial: 0, bounds: [-3, 2], label: w_a}
      offset: {fiducial: 0, label: '\Delta M'}
    constraints: [w0 + wa < 0]
    interest: [w0, wa, omega_m]
    probes:
      bao:
        model: theory.py:bao
        vectorized: true
        options: {redshifts: [0.3, 0.5, 0.7, 0.95, 1.3, 2.3]}
        covariance:
          errors: [0.15, 0.17, 0.18, 0.16, 0.32, 0.55, 0.7, 0.45, 0.33, 0.2, 0.22, 0.1]
      supernovae:
        model: theory.py:supernovae
        vectorized: true
        options: {redshifts: [0.03, 0.07, 0.15, 0.25, 0.35, 0.45, 0.6, 0.8, 1.0, 1.3]}
        covariance:
          errors: [0.012, 0.012, 0.012, 0.01, 0.01, 0.012, 0.012, 0.018, 0.035, 0.07]
      cmb:    # a prior on what the CMB measures, whatever the dark energy does
        model: theory.py:cmb
        vectorized: true
        covariance: {errors: [0.00015, 0.0012, 0.04]}
    systematics:
      low_z_offset:    # in magnitudes
        {probe: supernovae, template: [1, 1, 0, 0, 0, 0, 0, 0, 0, 0], amplitudes: [0.01, 0.02, 0.04]}
      lyman_alpha:     # D_H/r_d at z = 2.3 is too large by this much
        {probe: bao, template: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1], amplitudes: [0.05]}
    estimators: [map, mean]
    requirement: {pairs: [[w0, wa]], fraction: 0.3, together: true}
