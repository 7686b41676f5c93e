# The compiled part of the environment that ./run makes. pip then adds the project and the rest of
# its dependencies, at the versions in constraints.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - mpich=5.0
  - mpi4py=4.1
  - mpi4py-fft=2.0.6
  - numpy=2.5
  - scipy=1.18
  - numba=0.68
  - h5py=3.16
