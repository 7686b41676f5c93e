"""A BAO likelihood for Cobaya that needs none of its downloads."""

from cobaya.likelihoods.base_classes import BAO


class MadeUp(BAO):
    install_options = None
    path = "."
    measurements_file = "bao.txt"
