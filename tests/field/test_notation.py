from itertools import combinations

import numpy as np
import pytest
from oracles import KERNELS, symmetric_kernel

from fieldshift.errors import InputError
from fieldshift.operators import THIRD_ORDER, build_operators, delta, partial
from fieldshift.quadrature import Kernels, dependent_operators


def operator(text, **define):
    return build_operators(["it"], {"it": text, **define})["it"]


def momenta(order):
    return np.random.default_rng(3).normal(size=(order, 3, 50))


@pytest.mark.parametrize("name", KERNELS)
def test_catalogue_has_the_kernels_derived_by_hand(name):
    (expression,) = build_operators([name]).values()
    p = momenta(expression.order)
    np.testing.assert_allclose(Kernels(p)([expression])[0], symmetric_kernel(name, *p), atol=1e-12)


def recursion(*p):
    """Unsymmetrized F_n and G_n of standard perturbation theory."""
    n, f, g = len(p), 0, 0
    if n == 1:
        return 1, 1
    for m in range(1, n):
        a, b = sum(p[:m]), sum(p[m:])
        aa, ab, bb = (a * a).sum(0), (a * b).sum(0), (b * b).sum(0)
        alpha, beta = 1 + ab / aa, (aa + 2 * ab + bb) * ab / (2 * aa * bb)
        (_, g_a), (f_b, g_b) = recursion(*p[:m]), recursion(*p[m:])
        f = f + g_a * ((2 * n + 1) * alpha * f_b + 2 * beta * g_b)
        g = g + g_a * (3 * alpha * f_b + 2 * n * beta * g_b)
    return f / ((2 * n + 3) * (n - 1)), g / ((2 * n + 3) * (n - 1))


def test_evolved_operators_follow_from_the_standard_recursion():
    orderings = [momenta(3)[[i, j, 3 - i - j]] for i in range(3) for j in range(3) if i != j]
    expected = [
        [
            recursion(a, b, c)[0],
            2 * recursion(b, c)[0],
            2 * recursion(b, c)[0] * KERNELS["g2"](a, b + c),
        ]
        for a, b, c in orderings
    ]
    evolved = build_operators(["f3", "delta2_3", "g2_3"]).values()
    np.testing.assert_allclose(Kernels(momenta(3))(evolved), np.mean(expected, axis=0), atol=1e-10)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("g2", "K[i,j]**2 - 2/3 * delta^2"),
        ("-delta", "d[i](s[i])"),
        ("delta", "T[i,i]"),
        ("delta * delta", "delta * laplacian(inverse_laplacian(delta))"),
        ("delta2 + g2", "delta2  # the first\n + g2"),
        ("delta2 / 1000", "1e-3 * delta2"),
        ("d[i](s2[i])", "-1/7 * inverse_laplacian(laplacian(delta2 - 1.5 * K[a,b] * K[b,a]))"),
    ],
)
def test_equal_operators_have_one_form(first, second):
    assert operator(first) == operator(second)


def test_definitions_may_be_tensors_and_come_in_any_order():
    define = {"a": "M[i,j] * K[j,i]", "M[j,i]": "K[i,l] * K[l,j]"}
    assert build_operators(["a"], define)["a"] == operator("k3")


def test_a_redefinition_changes_its_own_name_only():
    redefined = build_operators(["g2", "delta_g2", "x"], {"g2": "2 * g2", "x": "delta * g2"})
    assert redefined["g2"] == 2 * operator("g2")
    assert redefined["x"] == 2 * redefined["delta_g2"] == 2 * operator("delta_g2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("delta_g3", "unknown operator 'delta_g3'.*'delta_g2'"),
        ("laplacain(delta)", "unknown function.*'laplacian'"),
        ("s[i] * delta", r"free indices \[i\]"),
        ("K[i] * s[i]", "'K' takes 2 indices"),
        ("K[0,1]", "indices are letters"),
        ("delta * T[z,z]", "other than x, y and z"),
        ("s[x] * d[x](delta)", "other than x, y and z"),
        ("delta * K[los,los]", "single component"),
        ("((9**9)**9)**9 * delta", "between 1e-18 and 1e18"),
        ("((1.000001**99)**99)**99 * delta", "between 1e-18 and 1e18"),
        ("laplacian(" * 100 + "delta" + ")" * 100, "at most 12 derivatives"),
        ("inverse_laplacian(" * 100 + "delta" + ")" * 100, "6 inverse Laplacians"),
        (("laplacian(" * 5 + "delta * ") * 5 + "delta" + ")" * 25, "over 30000 terms"),
        ("-" * 5000 + "delta", "nested too deeply"),
        ("delta + " * 2000 + "delta", "over 10000 characters"),
        ("delta +", "syntax"),
        ("delta / delta", "divisor must be a number"),
        ("delta / 0", "division by zero"),
        ("delta ** 0.5", "whole number"),
        ("delta3 * delta3 * delta", "above 6"),
        ("9 ** 9 ** 9 ** 9 * delta", "whole number"),
        ("delta3 - 3 * delta", "mixes terms of order 1 and 3"),
        ("delta - delta", "zero or a constant"),
        ("it * 2", "in terms of itself"),
        ("__import__('os').getcwd()", "not part of the operator notation"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_definitions_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        operator(text)


def test_a_long_chain_of_definitions_is_refused():
    with pytest.raises(InputError, match="over 30 deep"):
        operator("a0", a1000="delta", **{f"a{n}": f"a{n + 1}" for n in range(1000)})


def test_operators_of_sixth_order_are_within_the_limits():
    for text in ("f3 * f3", "K[i,j]*K[j,k]*K[k,l]*K[l,m]*K[m,n]*K[n,i]", "laplacian(f3) * o_td"):
        assert operator(text).order == 6


def test_dependent_operators_are_named():
    define = {
        "by_parts": "delta * s[i] * d[i](delta)",
        "nothing": "d[i](delta3) * d[i](delta) - 3 * delta2 * d[i](delta)**2",
    }
    operators = build_operators([*THIRD_ORDER, "by_parts"], define)
    assert dependent_operators(operators) == ["s_grad_delta2", "by_parts"]
    assert dependent_operators(build_operators(["nothing"], define)) == ["nothing"]
    for names in combinations(THIRD_ORDER, 8):
        assert not dependent_operators(build_operators(names))


def test_python_expressions_match_the_notation():
    assert sum(partial(delta, i) ** 2 for i in range(3)) == operator("d[i](delta)**2")
