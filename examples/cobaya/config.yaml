# How far does a neutrino mass that the analysis fixes too low move a BAO fit?
# Needs `pip install cobaya camb`.
results: results

studies:
  neutrinos:
    kind: dali
    cobaya: cobaya.yaml
    interest: [omegam, H0, h_rd]
    systematics:
      neutrino_mass: {parameter: mnu}
    amplitudes: [0.1]    # eV above the 0.06 of cobaya.yaml
