"""Averages over a posterior: by quadrature, importance sampling or Markov chains."""
