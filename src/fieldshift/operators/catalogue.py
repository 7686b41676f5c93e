"""The standard operators through third order, each written once."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product

from fieldshift.errors import InputError
from fieldshift.operators.expression import Expression
from fieldshift.operators.notation import Scope

__all__ = ["CATALOGUE", "SECOND_ORDER", "THIRD_ORDER", "build_operators", "input_fields"]

BUILDING_BLOCKS = {
    "s[i]": "-d[i](inverse_laplacian(delta))",
    "T[i,j]": "d[i,j](inverse_laplacian(delta))",
    "K[i,j]": "T[i,j] - I[i,j] * delta / 3",
    "s2[i]": "3/14 * d[i](inverse_laplacian(g2))",
    "laplacian_delta": "laplacian(delta)",
}

SECOND_ORDER = {
    "f2": "delta2 + 2/7 * g2 - s[i] * d[i](delta)",
    "delta2": "delta**2",
    "g2": "T[i,j] * T[i,j] - delta**2",
}

THIRD_ORDER = {
    "s2_grad_delta": "s2[i] * d[i](delta)",
    "ss_hess_delta": "s[i] * s[j] * d[i,j](delta)",
    "sgs_grad_delta": "s[i] * d[i](s[j]) * d[j](delta)",
    "s_grad_delta2": "s[i] * d[i](delta2)",
    "s_grad_g2": "s[i] * d[i](g2)",
    "delta3": "delta**3",
    "k3": "K[i,j] * K[j,l] * K[l,i]",
    # K is traceless, so the -δij/3 of D_ij drops out.
    "o_td": "8/21 * K[i,j] * d[i,j](inverse_laplacian(delta2 - 3/2 * K[l,m] * K[l,m]))",
    "delta_g2": "delta * g2",
}

# δ, δ² and G2 of the evolved density, at third order (Schmidt 2025, Eq. 3.21).
EVOLVED = {
    "f3": """-s2_grad_delta + ss_hess_delta/2 + sgs_grad_delta - s_grad_delta2 - 2/7 * s_grad_g2
             + 77/81 * delta3 + 2/9 * k3 + o_td/6 + 11/21 * delta_g2""",
    "delta2_3": "-s_grad_delta2 + 2 * delta3 + 4/7 * delta_g2",
    "g2_3": "-s_grad_g2 - 4/9 * delta3 + 2 * k3 + 5/2 * o_td + 20/21 * delta_g2",
}

# The leading counterterms of redshift space, such as fingers of God. μ is the cosine of k and n.
LINE_OF_SIGHT = {
    "k2_mu2_delta": "-n[i] * n[j] * d[i,j](delta)",
    "k2_mu4_delta": "n[i] * n[j] * d[i,j](inverse_laplacian(k2_mu2_delta))",
    "k4_mu4_delta": "-n[i] * n[j] * d[i,j](k2_mu2_delta)",
}

STOCHASTIC = {
    # A coefficient c multiplies the noise's power by 1 + c k².
    "k2_noise": "-laplacian(noise) / 2",
    # What Poisson sampling adds to Gaussian noise, at first order.
    "poisson_noise": "noise * galaxies / 2 + noise**2 / 6",
}

CATALOGUE = BUILDING_BLOCKS | SECOND_ORDER | THIRD_ORDER | EVOLVED | LINE_OF_SIGHT | STOCHASTIC

_STANDARD = Scope(CATALOGUE)


def build_operators(
    names: Iterable[str], define: Mapping[str, str] | None = None, *, stochastic: bool = False
) -> dict[str, Expression]:
    """The named operators, from ``define`` or else the catalogue. Each has a single order.

    A redefinition changes that name alone, not the catalogue's operators built on it.
    Operators that hold the fields ``noise`` or ``galaxies`` are refused, unless ``stochastic``.
    """
    scope = Scope(define or {}, _STANDARD)
    for name in scope.texts:
        scope.lookup(name)
    operators = {name: _operator(scope, name) for name in names}
    for name, operator in operators.items():
        if not stochastic and input_fields(operator) != {"delta"}:
            raise InputError(f"'{name}' holds the noise or the galaxies, which only a survey has")
    return operators


@cache
def input_fields(expression: Expression) -> frozenset[str]:
    """The names of the fields that it is made of."""
    sources = {atom.source for atom in expression.atoms}
    return frozenset().union(*({s} if isinstance(s, str) else input_fields(s) for s in sources))


@cache
def _parities(source: Expression | str) -> set[int]:
    """Those of the numbers of derivatives in its terms. An odd one is odd in the line of sight."""
    if isinstance(source, str):
        return {0}
    inner = {atom: _parities(atom.source) for atom in source.atoms}
    return {
        (sum(atom.filter.derivatives for atom in factors) + sum(choice)) % 2
        for factors, _ in source.terms
        for choice in product(*map(inner.__getitem__, factors))
    }


def _operator(scope: Scope, name: str) -> Expression:
    tensor = scope.lookup(name)
    if tensor.indices:
        raise InputError(f"'{name}' has free indices, but an operator must be a scalar")
    expression = tensor.components[()]
    if not expression.order:
        raise InputError(f"the operator '{name}' is zero or a constant")
    if len(expression.orders) > 1:
        orders = " and ".join(map(str, sorted(expression.orders)))
        raise InputError(
            f"the operator '{name}' mixes terms of order {orders} in δ; give each order its own "
            "name (`subtract` removes Gaussian contractions)"
        )
    if 1 in _parities(expression):
        raise InputError(f"the operator '{name}' changes sign with n; each term needs pairs of n")
    return expression
