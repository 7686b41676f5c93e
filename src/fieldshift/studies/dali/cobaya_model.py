"""A Cobaya input file as one probe. All of this runs in the process that hosts the model.

Cobaya runs the theory and derives the parameters. It gives only ln L, so each likelihood is
written here as data, covariance and prediction, and that is checked against Cobaya's own value.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fieldshift.errors import InputError

__all__ = ["Description", "describe", "predict"]

Values = Mapping[str, float]
TAKEN = "only Gaussian BAO likelihoods, supernovae with a fixed covariance, H0, Mb and `gaussian`"


class Description(NamedTuple):
    """What a study must know of the file."""

    parameters: dict[str, dict[str, Any]]
    freed: list[str]
    """Those among them that the file does not sample."""
    derived: list[str]
    labels: dict[str, str]
    data: dict[str, np.ndarray]
    covariances: dict[str, np.ndarray]
    """Like ``data``, by the name of the likelihood."""


class _Gaussian(NamedTuple):
    data: np.ndarray
    covariance: np.ndarray
    predict: Callable[[Values], np.ndarray]
    """From Cobaya's input parameters, once it has run the theory for them."""
    offset: str = ""
    """The name of a free constant in the prediction, over which Cobaya marginalizes."""


def predict(*, file: str, freed: list[str], derived: list[str], **values: float) -> np.ndarray:
    """Each likelihood's prediction, and then the ``derived`` parameters."""
    _, predictions, found = _run(file, tuple(freed), values)
    return np.concatenate([*predictions, [found[name] for name in derived]])


def describe(file: str, wanted: Sequence[str], given: Values, alone: bool) -> Description:
    """The parameters and likelihoods of a Cobaya input.

    Args:
        file: Its path.
        wanted: Names that the study uses. Those of them that the file fixes become arguments.
        given: Fiducial values that replace the file's.
        alone: Whether there is no other probe, so that names that the file lacks are Cobaya's too.
    """
    try:
        return _describe(file, wanted, given, alone)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cobaya raised {type(error).__name__} ({error})") from error


def _describe(file: str, wanted: Sequence[str], given: Values, alone: bool) -> Description:
    information = _information(file)
    blocks, known = information["params"], [*map(_offset, information["likelihood"])]
    values = {name: block.get("value") for name, block in blocks.items() if name in wanted}
    freed: dict[str, dict[str, Any]] = {
        n: {"fiducial": float(x), "fixed": True} for n, x in values.items() if isinstance(x, Real)
    }
    freed |= {n: {"fiducial": x} for n, x in given.items() if alone and n not in (*blocks, *known)}
    model, parts = _load(file, tuple(freed))
    priors = zip(model.prior.params, model.prior.pdf, model.prior.ref_pdf, strict=True)
    parameters = {name: _parameter(name, *pair) for name, *pair in priors} | freed
    first = {name: given.get(name, block["fiducial"]) for name, block in parameters.items()}
    second = {}
    for place, (name, value) in enumerate(first.items()):
        low, high = parameters[name].get("bounds", (-np.inf, np.inf))
        step = (3 + np.cos(place)) * 1e-3 * min(abs(value) or 1, high - low)
        second[name] = value + step * (1 if high - value >= value - low else -1)
    runs = [_run(file, tuple(freed), values) for values in (first, second)]
    for i, (name, part) in enumerate(parts.items()):
        (one, offset), (other, _) = (_profiled(part, run[1][i]) for run in runs)
        theirs = -2 * (runs[1][0][i] - runs[0][0][i])
        if not abs(other - one - theirs) < 1e-6 * (1 + one + other):
            raise InputError(f"the likelihood {name} is not Gaussian in its data; use {TAKEN}")
        parameters |= {part.offset: {"fiducial": offset}} if part.offset else {}
    # A constant has no error to measure a shift against.
    fixed = {name: first[name] for name, block in freed.items() if "fixed" in block}
    still = _run(file, tuple(freed), second | fixed)[2]
    derived = [n for n, x in runs[0][2].items() if np.isfinite(x) and x != still[n]]
    labels = {n: x["latex"] for n, x in blocks.items() if "latex" in x}
    return Description(
        parameters,
        list(freed),
        [name for name in derived if not name.startswith("chi2") and name not in parameters],
        labels,
        {name: part.data for name, part in parts.items()},
        {name: part.covariance for name, part in parts.items()},
    )


def _run(file: str, freed: tuple[str, ...], values: Values) -> tuple[Any, list[np.ndarray], Values]:
    """Cobaya's ln L of each likelihood, their predictions, and the derived parameters."""
    model, parts = _load(file, freed)
    sampled = {name: values[name] for name in model.prior.params}
    logs, derived = model.loglikes(sampled)
    if not np.isfinite(logs).all():
        raise ValueError("Cobaya's likelihood is zero")
    inputs = model.parameterization.to_input(sampled)
    predictions = [part.predict(inputs) + values.get(part.offset, 0) for part in parts.values()]
    names = model.parameterization.derived_params()
    return logs, predictions, dict(zip(names, np.array(derived, dtype=float), strict=True))


def _information(file: str) -> dict[str, Any]:
    try:
        from cobaya import mpi, parameterization, yaml
    except ImportError:
        raise InputError("a Cobaya input needs `pip install cobaya`") from None
    mpi.set_mpi_disabled()
    information = yaml.yaml_load_file(file)
    if not (isinstance(information, dict) and information.get("likelihood")):
        raise InputError("has no `likelihood` block, so it is no Cobaya input")
    if names := ", ".join(information.get("prior") or ()):
        raise InputError(f"the external prior {names} can't be used; give it under `constraints`")
    for name, options in information["likelihood"].items():
        _kind(name, options)
    blocks = (information.get("params") or {}).items()
    expanded = {name: parameterization.expand_info_param(block) for name, block in blocks}
    return information | {"params": expanded, "debug": 40, "stop_at_error": True}


def _offset(likelihood: str) -> str:
    return f"{likelihood.rpartition('.')[2]}_offset"


@cache
def _load(file: str, freed: tuple[str, ...]) -> tuple[Any, dict[str, _Gaussian]]:
    information: Any = _information(file)
    from cobaya.model import get_model

    for name in freed:
        block = information["params"].setdefault(name, {})
        block["prior"] = {"dist": "norm", "loc": block.pop("value", 0), "scale": 1}
    model = get_model(information)
    blocks = information["likelihood"]
    return model, {n: _kind(n, blocks[n])(n, each) for n, each in model.likelihood.items()}


def _kind(name: str, options: Any) -> Callable[[str, Any], _Gaussian]:
    """By its class, so that a likelihood is refused before it looks for its data."""
    from cobaya.component import get_component_class
    from cobaya.likelihoods import base_classes, gaussian, gaussian_mixture

    options = options or {}
    kind = options.get("external") if isinstance(options, Mapping) else options
    kind = kind or get_component_class(
        name, "likelihood", options.get("python_path"), options.get("class")
    )
    for base, adapter in (
        (base_classes.BAO, _bao),
        (base_classes.SN, _supernovae),
        ((base_classes.H0, base_classes.Mb), _calibration),
        ((gaussian.Gaussian, gaussian_mixture.GaussianMixture), _gaussian),
    ):
        if isinstance(kind, type) and issubclass(kind, base):
            return adapter
    raise InputError(f"the likelihood {name} can't be used; use {TAKEN}")


def _bao(name: str, bao: Any) -> _Gaussian:
    if bao.grid_file or bao.prob_dist:
        raise InputError(f"the likelihood {name} is a table, and not Gaussian; use {TAKEN}")
    rows = list(zip(bao.data["z"], bao.data["observable"], strict=True))
    return _Gaussian(
        bao.data["value"].to_numpy(float),
        np.atleast_2d(bao.cov),
        lambda _: np.concatenate([bao.theory_fun(*row) for row in rows], axis=None),
    )


def _supernovae(name: str, sample: Any) -> _Gaussian:
    from cobaya.likelihoods.sn.pantheonplusshoes import PantheonPlusShoes

    if sample.alphabeta_covmat or sample.twoscriptmfit or sample.marginalize:
        raise InputError(f"the likelihood {name} fits its light curves too; use {TAKEN}")

    def magnitudes(inputs: Values) -> np.ndarray:
        distances = sample.provider.get_angular_diameter_distance(sample.zcmb)
        moduli = 5 * np.log10((1 + sample.zhel) * (1 + sample.zcmb) * distances) + 25
        if isinstance(sample, PantheonPlusShoes):
            moduli = np.where(sample.is_calibrator, sample.ceph_dist, moduli)
        return moduli + (inputs["Mb"] if sample.use_abs_mag else 0)

    if "mag" in sample.covs:
        covariance = sample.covs["mag"] + np.diag(sample.pre_vars + 0 * sample.mag)
    else:
        # An inverse that Cobaya may have made blind to the offset, whose error is then arbitrary.
        blind = 0 if sample.use_abs_mag else np.trace(sample.invcov) / len(sample.mag) ** 2
        covariance = np.linalg.inv(sample.invcov + blind)
    offset = "" if sample.use_abs_mag else _offset(name)
    return _Gaussian(sample.mag, covariance, magnitudes, offset)


def _calibration(name: str, local: Any) -> _Gaussian:
    key = "H0" if hasattr(local, "H0_mean") else "Mb"
    mean, deviation = (float(getattr(local, f"{key}_{each}")) for each in ("mean", "std"))
    return _Gaussian(
        np.array([mean]),
        np.array([[deviation**2]]),
        lambda _: np.array([local.provider.get_param(key)], dtype=float),
    )


def _gaussian(name: str, normal: Any) -> _Gaussian:
    is_mixture = hasattr(normal, "means")
    if is_mixture and len(normal.means) > 1:
        raise InputError(f"the likelihood {name} has several modes; use {TAKEN}")
    mean, matrix = (normal.means[0], normal.covs[0]) if is_mixture else (normal.mean, normal.cov)
    return _Gaussian(
        np.array(mean, dtype=float),
        np.array(matrix, dtype=float),
        lambda _: np.array(normal.provider.get_param(list(normal.input_params)), dtype=float),
    )


def _profiled(part: _Gaussian, prediction: np.ndarray) -> tuple[float, float]:
    """χ² at the best value of any free offset, and that value."""
    residual = part.data - prediction
    pull, weights = np.linalg.solve(part.covariance, np.c_[residual, 1 + 0 * residual]).T
    offset = pull.sum() / weights.sum() if part.offset else 0
    return float((residual - offset) @ (pull - offset * weights)), float(offset)


def _parameter(name: str, prior: Any, reference: Any) -> dict[str, Any]:
    centre = reference if isinstance(reference, Real) else reference.mean()
    block = {"fiducial": float(prior.mean() if np.isnan(float(centre)) else centre)}
    if prior.dist.name == "uniform":
        return block | {"bounds": tuple(map(float, prior.support()))}
    if prior.dist.name == "norm":
        return block | {"prior_mean": float(prior.mean()), "prior_sigma": float(prior.std())}
    raise InputError(f"the prior of {name} is {prior.dist.name}; use a uniform or a normal one")
