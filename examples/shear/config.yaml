# Up to which multipole can a shear survey ignore baryons? Needs `pip install pyccl sacc`.
# shear.fits is a made-up survey, which make_sacc.py wrote.
results: results

studies:
  shear:
    kind: dali
    model: shear.py:spectra
    options: {file: shear.fits}
    sacc: shear.fits    # the covariance, and the multipole of each data point
    data: fiducial      # a forecast; without this line the file's data are fitted
    parameters:
      omega_m: {fiducial: 0.31, bounds: [0.1, 0.6], label: '\Omega_\mathrm{m}'}
      sigma8: {fiducial: 0.81, bounds: [0.4, 1.3], label: '\sigma_8'}
      n_s: {fiducial: 0.965, prior_sigma: 0.005, label: 'n_\mathrm{s}'}
      h: {fiducial: 0.68, prior_sigma: 0.01, label: h}
      alignment: {fiducial: 0.5, label: 'A_\mathrm{IA}'}
      dz0: {fiducial: 0, prior_sigma: 0.003, label: '\Delta z_0'}
      dz1: {fiducial: 0, prior_sigma: 0.003, label: '\Delta z_1'}
      dz2: {fiducial: 0, prior_sigma: 0.003, label: '\Delta z_2'}
      baryons: {fiducial: 0, fixed: true}
    derived:
      S8: {formula: sigma8 * sqrt(omega_m / 0.3), label: S_8}
    interest: [omega_m, S8]
    systematics:
      feedback: {parameter: baryons}    # the analysis fixes it at 0, and the truth has 1
    requirement: {pairs: [[omega_m, S8]], fraction: 0.3}
