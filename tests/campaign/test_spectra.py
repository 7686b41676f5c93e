import numpy as np
import pytest

from fieldshift.campaign.spectra import power_notes, read_power
from fieldshift.errors import InputError

K = np.geomspace(1e-3, 1, 6)
P = 1e4 * K / (1 + (K / 0.02) ** 2)


def write(tmp_path, header="", row="{k!r} {p!r}", order=1):
    rows = [row.format(k=k, p=p) for k, p in zip(K.tolist(), P.tolist(), strict=True)]
    (tmp_path / "pk.dat").write_text("\n".join([header, *rows[::order]]))
    return tmp_path / "pk.dat"


@pytest.mark.parametrize(
    "form",
    [
        {"order": -1},
        {"header": "#    k/h    P"},
        {"header": "# k [h Mpc^-1]  P [h^-3 Mpc^3], H0 = 70 km/s/Mpc, k_pivot = 0.05 1/Mpc"},
        {"header": "# z_reio = 7.7, z=0.00\n# k [h/Mpc]  P [Mpc^3/h^3]"},
        {"header": "k (h/Mpc),P (Mpc/h)³,error", "row": "{k!r},{p!r},nan"},
        {"header": "z;Pk;k", "row": "0;{p!r};{k!r}"},
        {"header": "k P_nonlinear P_linear", "row": "{k!r} 5 {p!r}"},
    ],
    ids=str,
)
def test_forms_of_the_same_spectrum(tmp_path, form):
    np.testing.assert_array_equal(read_power(write(tmp_path, **form), growth=0.5), [K, P])


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"header": "# k [1/Mpc]  P"}, "without h"),
        ({"header": "# k in Mpc^{-1}"}, "without h"),
        ({"header": "k (Mpc⁻¹),P", "row": "{k},{p}"}, "without h"),
        ({"header": "# k [h/Mpc]  P [Mpc^3]"}, "without h"),
        ({"header": "log10k log10P"}, "calls a column log10k"),
        ({"header": "k Delta^2"}, "calls a column Delta"),
        ({"row": "{k} -{p}"}, "line 2: P.k. is -.*not positive"),
        ({"row": "0.5 {p}"}, "comes twice"),
        ({"row": "{k}"}, "needs 2 columns"),
    ],
    ids=str,
)
def test_other_spectra_are_refused(tmp_path, form, cause):
    with pytest.raises(InputError, match=f"pk.dat.*{cause}"):
        read_power(write(tmp_path, **form))


@pytest.mark.parametrize(
    "form",
    [
        {"header": "# Matter power spectrum P(k) at redshift z=0.8"},
        {"header": "# redshift: 0.8"},
        {"header": "k P(z = 0.80)"},
        {"header": "z k P", "row": "0.8 {k!r} {p!r}"},
    ],
    ids=str,
)
def test_a_redshift_is_told_and_never_applied_twice(tmp_path, form):
    path = write(tmp_path, **form)
    np.testing.assert_array_equal(read_power(path), [K, P])
    assert "z = 0.8," in power_notes(path)[0]
    with pytest.raises(InputError, match="second time"):
        read_power(path, growth=0.66)


@pytest.mark.parametrize(
    ("name", "sigma8"),
    [("class_explanatory00_pk.dat", 0.825), ("camb_planck_matterpower_z0.dat", 0.816)],
)
def test_camb_and_class_files(shared_data, name, sigma8):
    k, power = read_power(shared_data / name, growth=0.5)
    window = 3 * (np.sin(8 * k) - 8 * k * np.cos(8 * k)) / (8 * k) ** 3
    variance = np.trapezoid(k**3 * power * window**2, np.log(k)) / (2 * np.pi**2)
    assert np.sqrt(variance) == pytest.approx(sigma8, abs=0.002)
