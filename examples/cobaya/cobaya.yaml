# An ordinary Cobaya input. The BAO measurements are made up; for DESI's, once they are installed,
# write `bao.desi_dr2:` in their place and give Cobaya's `packages_path`.
theory:
  camb:
likelihood:
  survey.MadeUp: {python_path: .}
params:
  H0: {prior: {min: 50, max: 90}, ref: 68, latex: H_0}
  ombh2: {prior: {dist: norm, loc: 0.0222, scale: 0.0005}, latex: '\Omega_\mathrm{b} h^2'}
  omch2: {prior: {min: 0.05, max: 0.25}, ref: 0.12, latex: '\Omega_\mathrm{c} h^2'}
  mnu: 0.06
  omegam: {latex: '\Omega_\mathrm{m}'}
  rdrag: {latex: 'r_\mathrm{d}'}
  h_rd: {derived: 'lambda H0, rdrag: H0 * rdrag / 100', latex: 'h r_\mathrm{d}'}
sampler:
  mcmc:
