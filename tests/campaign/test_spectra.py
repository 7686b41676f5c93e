import numpy as np
import pytest

from fieldshift.campaign.spectra import read_power, read_power_table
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
        {"header": "# k P_halofit P", "row": "{k!r} 5 {p!r}"},
        {"header": "# k P P_L", "row": "{k!r} 5 {p!r}"},
        {"header": "# k  (h/Mpc)  P(k)  (Mpc/h)^3  P_linear(k) (Mpc/h)^3", "row": "{k!r} 5 {p!r}"},
        {"header": "# CLASS, P_k_max_1/Mpc = 10\n# k P"},
        {"header": "# converted from 1/Mpc; box = 500 Mpc\n# k [h/Mpc] P [(Mpc/h)^3]"},
        {"header": "# k/h (Mpc^-1)  Pk"},
        {"header": "# k_h p_k"},
        {"header": "# Units: Mpc/h\n# k in h/Mpc\n# P(k) in (Mpc/h)^3"},
        {"header": "# k P, z = 0"},
        {"header": "# k P_nl P_lin at z=0", "row": "{k!r} 5 {p!r}"},
        {"header": "# k in h/Mpc and P(k) in (Mpc/h)^3"},
        {"header": r"# $k\,[h\,{\rm Mpc}^{-1}]$;$P_{\rm lin}(k)$"},
        {"header": "# linear P(k)"},
        {"header": "# my spectrum"},
        {"header": "Power spectrum\n# k P"},
        {"header": "k,P\nh/Mpc,(Mpc/h)^3", "row": "{k!r},{p!r}"},
        {"header": "0,1", "row": "{k!r},{p!r}"},
        {"header": "# Linear power spectrum; do_nonlinear = 0"},
    ],
    ids=str,
)
def test_forms_of_the_same_spectrum(tmp_path, form):
    np.testing.assert_array_equal(read_power(write(tmp_path, **form)), [K, P])


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"header": "# k [1/Mpc]  P"}, "without h"),
        ({"header": "# k in Mpc^{-1}"}, "without h"),
        ({"header": "k (Mpc⁻¹),P", "row": "{k},{p}"}, "without h"),
        ({"header": "# k [h/Mpc]  P [Mpc^3]"}, "without h"),
        ({"header": "log10k log10P"}, "columns are 0: log10k, 1: log10P"),
        ({"header": "# k Delta^2"}, "columns are 0: k, 1: Delta"),
        ({"header": "# k T"}, "k: COLUMN, p: COLUMN"),
        ({"header": "# k kP"}, "plainly"),
        ({"header": "# k P_nl"}, "plainly"),
        ({"header": "# k P0"}, "plainly"),
        ({"header": "# k P nonlinear"}, "plainly"),
        ({"header": "# Non-linear matter power spectrum\n# k P"}, "plainly"),
        ({"header": "ell,Cl", "row": "{k},{p}"}, "plainly"),
        ({"header": "# k P P_tree", "row": "{k} {p} 5"}, "plainly"),
        ({"header": "# k P(z=0) P(z=1)", "row": "{k} {p} 5"}, "plainly"),
        ({"header": "# k P_nl P_lin", "row": "{k} 5 {p} 5"}, "plainly"),
        ({"header": "# k/h CDM baryon", "row": "{k} {p} 5"}, "1: CDM, 2: baryon"),
        ({"header": "k,P\n1/Mpc,Mpc^3", "row": "{k},{p}"}, "without h"),
        ({"header": "# k is in 1/Mpc\n# k P"}, "without h"),
        ({"header": "# k in 1/Mpc (h = 0.7)"}, "without h"),
        ({"header": "# k in h/Mpc; P(k) in Mpc^3, h=0.7, at z = 0"}, "without h"),
        ({"header": "# k P linear", "row": "{k} 5 {p}"}, "plainly"),
        ({"header": "# Units: Mpc\n# k P"}, "without h"),
        ({"header": "# k [h/kpc] P"}, "must be in h/Mpc"),
        ({"header": "# k [Mpc/h] P"}, "must be in h/Mpc"),
        ({"header": "# k P [(Gpc/h)^3]"}, "must be in h/Mpc"),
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
def test_a_redshift_is_found(tmp_path, form):
    path = write(tmp_path, **form)
    np.testing.assert_array_equal(read_power(path), [K, P])
    assert read_power_table(path).redshifts == [0.8]


def test_keys_choose_the_columns_but_not_the_units(tmp_path):
    path = write(tmp_path, "# n q P(z=0) P(z=1)", "7 {k!r} 5 {p!r}")
    np.testing.assert_array_equal(read_power(path, k="q", p=3), [K, P])
    assert read_power_table(path, k=1, p="P(z=1)").redshifts == [1]
    with pytest.raises(InputError, match="without h"):
        read_power(write(tmp_path, "# q [1/Mpc] S"), k=0, p=1)


@pytest.mark.parametrize(
    ("name", "sigma8"),
    [("class_explanatory00_pk.dat", 0.825), ("camb_planck_matterpower_z0.dat", 0.816)],
)
def test_camb_and_class_files(shared_data, name, sigma8):
    k, power = read_power(shared_data / name)
    window = 3 * (np.sin(8 * k) - 8 * k * np.cos(8 * k)) / (8 * k) ** 3
    variance = np.trapezoid(k**3 * power * window**2, np.log(k)) / (2 * np.pi**2)
    assert np.sqrt(variance) == pytest.approx(sigma8, abs=0.002)
