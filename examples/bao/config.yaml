# A w0wa forecast for a made-up BAO survey. For DESI's, put its two files in place of survey.txt and
# covariance.txt (desi_gaussian_bao_ALL_GCcomb_mean.txt and _cov.txt), and change the cut to suit.
results: results

studies:
  bao:
    kind: dali
    model: bao.py:predict
    vectorized: true
    options: {measurements: &measurements survey.txt}
    covariance: covariance.txt
    parameters:
      omega_m: {fiducial: 0.3, bounds: [0.01, 0.99]}
      w0: {fiducial: -1, bounds: [-3, 1]}
      wa: {fiducial: 0, bounds: [-3, 2]}
      h_rd: {fiducial: 101.5}
    # constraints: [w0 + wa < 0]
    derived: {w_half: w0 + wa / 3}  # w at z = 0.5
    systematics:
      low_z:
        function: bao.py:stretch
        options: {measurements: *measurements, fiducial: [0.3, -1, 0, 101.5], below: 0.8}
    amplitudes: [0.005, 0.01, 0.02]
    estimators: [map, mean]
    cuts:
      no_first_bin: {drop: 0-1}
    requirement: {parameters: [w0, wa], fraction: 0.3}
    pairs: [[w0, wa]]
