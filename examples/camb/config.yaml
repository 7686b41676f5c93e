# A slow, slightly noisy model. Needs CAMB: `pip install camb`.
results: results

studies:
  spectrum:
    kind: dali
    model: spectrum.py:log_power
    options: {redshift: 1}
    parameters:
      omega_c: {fiducial: 0.12, bounds: [0.05, 0.3]}
      A_s: {fiducial: 2.1e-9, bounds: [1.0e-9, 4.0e-9]}
      n_s: {fiducial: 0.965, bounds: [0.8, 1.1]}
    priors:
      - {covariance: cmb.covmat, rename: {omegach2: omega_c, ns: n_s}}
    covariance: variances.txt
    systematics:
      feedback: {function: spectrum.py:feedback}
    amplitudes: [1]
    resources: {seconds_per_call: 1}    # so that a cluster gets several jobs
