"""The field's symbols and a study's set-up, as the reports of field-level studies show them."""

from collections.abc import Container
from math import floor, isfinite, log10

import pandas as pd

from fieldshift.studies.field import FieldSettings

__all__ = ["measured", "setup", "symbol", "with_symbols"]

SYMBOLS = {
    "delta": "δ",
    "laplacian_delta": "∇²δ",
    "f2": "δ⁽²⁾",
    "delta2": "δ²",
    "g2": "G₂",
    "s2_grad_delta": "s⁽²⁾·∇δ",
    "ss_hess_delta": "sᵢsⱼ∂ᵢ∂ⱼδ",
    "sgs_grad_delta": "(s·∇s)·∇δ",
    "s_grad_delta2": "s·∇δ²",
    "s_grad_g2": "s·∇G₂",
    "delta3": "δ³",
    "k3": "K³",
    "o_td": "O_td",
    "delta_g2": "δG₂",
    "f3": "δ⁽³⁾",
    "delta2_3": "(δ²)⁽³⁾",
    "g2_3": "G₂⁽³⁾",
    "k2_mu2_delta": "k²μ²δ",
    "k2_mu4_delta": "k²μ⁴δ",
    "k4_mu4_delta": "k⁴μ⁴δ",
    "k2_noise": "k² noise",
    "poisson_noise": "Poisson noise",
    "f_alpha": "fα",
    "alpha": "α",
    "b1": "b₁",
    "b2": "b₂",
    "bG2": "b(G₂)",
}


def symbol(name: object, defined: Container[str] = ()) -> str:
    """The symbol of a standard operator or parameter. A name that is ``defined`` stays as it is."""
    return str(name) if str(name) in defined else SYMBOLS.get(str(name), str(name))


def with_symbols(study: FieldSettings, frame: pd.DataFrame) -> pd.DataFrame:
    """The table with symbols in its columns of operators and parameters."""
    names = frame.columns.intersection(["missing", "operator", "parameter", "row", "column"])
    return frame.assign(
        **{n: frame[n].map(lambda x: symbol(x, study.define), na_action="ignore") for n in names}
    )


def measured(value: float, error: float, sign: str = "") -> str:
    """``value ± error``, rounded to the error's second digit. A ``sign`` of "+" is always shown."""
    if not (isfinite(error) and error > 1e-6 * abs(value)):
        return f"{value:{sign}.3g}"
    places = 1 - floor(log10(error))
    if not 0 <= places <= 7:
        return f"{value:{sign}.3g} ± {error:.2g}"
    return f"{value:{sign}.{places}f} ± {error:.{places}f}"


def setup(study: FieldSettings, noise: float = 0) -> str:
    """A sentence with all that a caption's numbers depend on."""
    low, high = study.cutoffs[0], study.cutoffs[-1]
    epoch = f"z = {study.redshift:g}" if study.redshift else f"growth {study.growth:g}"
    return (
        f"The volume is {(study.side / 1e3) ** 3:.3g} (Gpc/h)³, with {epoch}, b₁ = {study.b1:g}, "
        + (f"shot noise {noise:g} (Mpc/h)³" if noise else "no shot noise")
        + f" and Λ = {low:g}{f' to {high:g}' if high > low else ''} h/Mpc."
    )
