"""Covariances, templates, priors and cuts as people have them."""

import numpy as np
import pytest

from fieldshift.errors import InputError
from fieldshift.studies.dali.blocks import CutSettings, PriorSettings
from fieldshift.studies.dali.readers import (
    read_covariance,
    read_cut,
    read_prior,
    read_vector,
)

MATRIX = np.array([[4, 1, 0], [1, 2, -0.5], [0, -0.5, 1]])


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "numbers.txt").write_text(text, encoding="utf-8")
        return tmp_path / "numbers.txt"

    return save


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize(
    "text",
    [
        "4 1 0\n1 2 -0.5\n0 -0.5 1\n",
        "# made up\n4, 1, 0  # first\n1, 2, -0.5\n\n0, -0.5, 1",
        "\ufeffa;b;c\r\n4;1;0\r\n1;2;-5D-1\r\n0;-5D-1;1\r\n",
        ",a,b,c\na,4,1,0\nb,1,2,-0.5\nc,0,-0.5,1\n",
        "3\n4\n1\n0\n1\n2\n-0.5\n0\n-0.5\n1\n",
        "3 4 1 0 1 2 -0.5 0 -0.5 1\n",
        "3\n4 1 0\n1 2 -0.5\n0 -0.5 1\n",
    ],
)
def test_forms_of_a_covariance(saved, text, size):
    np.testing.assert_array_equal(read_covariance(saved(text), size), MATRIX)


def test_npy_and_variances(saved, tmp_path):
    for array in (MATRIX, np.diag(MATRIX), MATRIX.astype("f4")):
        np.save(tmp_path / "c.npy", array)
        np.testing.assert_array_equal(read_covariance(tmp_path / "c.npy"), array)
    for text in ("4 2 1", "4\n2\n1"):
        np.testing.assert_array_equal(read_covariance(saved(text)), [4, 2, 1])
    # Only the templates' length tells five variances from a count and four values.
    assert read_covariance(saved("2 3 1 1 3"), 5).shape == (5,)
    assert read_covariance(saved("2 3 1 1 3"), 2).shape == (2, 2)


def test_printed_rounding_is_no_asymmetry(saved):
    assert read_covariance(saved("1 0.1235\n0.1234 1"))[0, 1] == pytest.approx(0.12345)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4 1 0\n1 2 0", "not square"),
        ("4 1 0\n1 2\n0 0 1", "line 2: has 2 values"),
        ("3\n4\n1\n0\n1\n2\n0\n0\n1", "followed by 8 values, not 9"),
        ("4 1 0\n1 nan 0\n0 0 1", "line 2.*NaN"),
        ("1 0.5\n0.4 1", "not symmetric: row 1, column 2"),
        ("1 0.123456789\n0.123256781 1", "not symmetric"),
        ("1 2\n2 1", "not positive definite.*row 2"),
        ("1 1\n1 1", "not positive definite"),
        ("1\n-2\n1", "variance 2 is -2"),
        ("sigma\n1\n2\n1", "must hold variances"),
    ],
)
def test_faulty_covariances(saved, text, cause):
    with pytest.raises(InputError, match=f"numbers.txt.*{cause}"):
        read_covariance(saved(text), 3)


def test_templates(saved):
    for text in ("1 -2 3", "# note\n1\n-2\n3", "1,-2,3\n", "bin,shift\na,1\nb,-2\nc,3"):
        np.testing.assert_array_equal(read_vector(saved(text)), [1, -2, 3])
    path = saved("# z shift\n0.1 1\n0.2 -2")
    for column in ("shift", 1):
        np.testing.assert_array_equal(read_vector(path, column), [1, -2])
    with pytest.raises(InputError, match=r"numbers.txt.*`column` \(z, shift\)"):
        read_vector(path)


def test_named_prior(saved):
    path = saved("# omegabh2 ns tau\n4 1 0\n1 2 -0.5\n0 -0.5 1\n")
    names, covariance = read_prior(PriorSettings(covariance=path, rename={"ns": "n_s"}))
    assert names == ["omegabh2", "n_s", "tau"]
    np.testing.assert_array_equal(covariance, MATRIX)
    with pytest.raises(InputError, match="2 rows but 0 names"):
        read_prior(PriorSettings(covariance=saved("2 1\n1 2")))


def test_cuts(saved):
    for cut in ({"keep": [0, "2-3"]}, {"drop": [1, 4]}, {"mask": saved("1 0 1 1 1"), "drop": 4}):
        assert list(np.flatnonzero(read_cut(CutSettings(**cut), 5))) == [0, 2, 3]
    for cut in ({"keep": [5]}, {"keep": ["3-1"]}, {"drop": "0-4"}, {"mask": [0, 1, 2, 3, 4]}):
        with pytest.raises(InputError):
            read_cut(CutSettings(**cut), 5)
