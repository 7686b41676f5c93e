"""Whatever is typed or saved, reading it ends in a result or an InputError."""

import random

import numpy as np
import pytest

from fieldshift.campaign.spectra import read_power
from fieldshift.campaign.textfiles import read_table
from fieldshift.campaign.yamlfile import parse_yaml
from fieldshift.dali.formulas import parse_constraint, parse_formula
from fieldshift.errors import InputError
from fieldshift.operators import build_operators
from fieldshift.studies.dali.blocks import CovarianceSettings, PriorSettings
from fieldshift.studies.dali.readers import read_covariance, read_prior, read_vector

NUMBERS = ["0", "1", "2", "0.5", "1e-3", "99", "1e308", "1e999", "9" * 400, "1j", "True", "'a'"]
STRAYS = [
    *"()[]{},.;:|#%!\"'\\*-+eED0 \t\n\r\0\x0c\x85é²−٣",
    "nan",
    "1,234",
    "k",
    "**",
    "&a ",
    "*a",
]
TABLES = [
    "# k [h/Mpc]  P [(Mpc/h)^3]\n0.01 100\n0.02 200\n0.1 50\n1 2\n",
    ',k,"P(z=1)"\n0,0.01,100\n1,0.02,200\n2,0.1,50\n3,1,2\n',
    "# a, b\n4 1\n1 2\n",
    "a;b\n4,5;1\n1;2,5\n",
    "2\n4\n1\n1\n2\n",
    "2\n4 1\n1 2\n",
    "variance\n0.5\n",
    "name\tz\nfirst one\t0.5\nsecond\t0.7\n",
]
CONFIG = "studies:\n  a: &a {x: [1e-3, -0x1F, ~]}\n  b:\n    <<: *a\n    y: !!str |\n      t\n"

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::SyntaxWarning")


@pytest.fixture(params=[300, pytest.param(10_000, marks=pytest.mark.long)])
def seeds(request):
    return map(random.Random, range(request.param))


def damaged(text, rng):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *STRAYS]) + text[at + rng.choice([0, 0, 1, 4]) :]
    return text


def grown(rng, leaves, forms, depth=3):
    if not depth or rng.random() < 0.3:
        return rng.choice(leaves if rng.random() < 0.8 else NUMBERS)
    return rng.choice(forms).format(*(grown(rng, leaves, forms, depth - 1) for _ in range(2)))


def succeeds(read, *arguments):
    try:
        read(*arguments)
    except InputError:
        return False
    return True


def test_operator_notation(seeds):
    leaves = ["delta", "delta", "g2", "s[i]", "K[i,j]", "T[j,j]", "I[i,j]", "it"]
    forms = ["{} * {}", "({} + {})", "-{}", "{} / {}", "({})**{}", "({})^2", "d[i]({})"]
    forms += ["laplacian({})", "inverse_laplacian({})"]
    texts = (damaged(grown(rng, leaves, forms), rng) for rng in seeds)
    assert 0.03 < np.mean([succeeds(build_operators, ["it"], {"it": t}) for t in texts]) < 0.9


def test_formulae(seeds):
    def evaluate(text):
        names = ["a", "b"]
        parts = parse_constraint(text, names) if "<" in text else [parse_formula(text, names)]
        with np.errstate(all="ignore"):
            assert all(part(np.ones((3, 2))).shape == (3,) for part in parts)

    forms = ["{} * {}", "({} - {})", "-{}", "{} / {}", "{}^{}", "sqrt({})", "exp({})", "{} < {}"]
    texts = (damaged(grown(rng, ["a", "b"], forms), rng) for rng in seeds)
    assert 0.1 < np.mean([succeeds(evaluate, text) for text in texts]) < 0.9


def test_tables(seeds, tmp_path):
    path, outcomes = tmp_path / "table.txt", []
    readers = [
        lambda: read_table(path).values,
        lambda: read_power(path),
        lambda: read_vector(path, "z"),
        lambda: read_covariance(path, 2),
        lambda: read_covariance(CovarianceSettings(inverse=path)),
        lambda: read_covariance(CovarianceSettings(errors=path, column=1)),
        lambda: read_prior(path, ["a"]),
        lambda: read_prior(PriorSettings(fisher=path), ["a"]),
    ]
    for rng in seeds:
        path.write_bytes(damaged(rng.choice(TABLES), rng).encode())
        outcomes.append([succeeds(read) for read in readers])
    assert np.any(outcomes, axis=0).all()


def test_yaml(seeds):
    assert 0.3 < np.mean([succeeds(parse_yaml, damaged(CONFIG, rng), "") for rng in seeds]) < 0.9
