import numpy as np
import pytest

from fieldshift.campaign.textfiles import read_table
from fieldshift.errors import InputError

CLEAN = [[0.01, 1500.5], [0.1, -2.5e-3], [1.0, 3.0]]
SAME = {
    "blanks": "0.01 1500.5\n  0.1   -2.5e-3\n1 3",
    "comments": "# a\n% b\n0.01 1500.5 # c\n\n! d\n0.1 -2.5e-3\n1 3\n# end\n",
    "header": "k P\n0.01 1500.5\n0.1 -2.5e-3\n1 3\n",
    "title": "Made at z = 0\n\nk,P\n0.01,1500.5\n0.1, -2.5e-3\n1,3\n,\n",
    "semicolons": "k;P\n0.01;1500.5\n0.1;-2.5e-3\n1;3\n",
    "decimal commas": "k;P\n0,01;1500,5\n0,1;-2,5e-3\n1;3\n",
    "decimal commas and blanks": "0,01 1500,5\n0,1 -2,5e-3\n1,0 3,0\n",
    "tabs": "0.01\t1500.5\tbin one\n0.1\t-2.5e-3\tbin two\n1\t3\tbin 3\n",
    "aligned tabs": "0.01\t1500.5\n0.1\t\t-2.5e-3\n1\t\t3\n",
    "some aligned tabs": "0.01\t\t1500.5\n0.1 \t-2.5e-3\n1\t3\n",
    "quotes": '"k","P"\n"0.01","1500.5"\n"0.1","-2.5e-3"\n"1","3"\n',
    "windows": "\ufeff0.01,1500.5,\r\n0.1,-2.5e-3,\r\n1,3,\r\n",
    "fortran": "1.0D-02 1.5005d3\n0.1 -2.5-003\n1 3\n",
    "text columns": "a 0.01 1500.5 x\nb 0.1 -2.5e-3 y\nc 1 3 z\n",
    "pandas": ",k,P\n0,0.01,1500.5\n1,0.1,-2.5e-3\n2,1,3\n",
    "pandas with blanks": " k P\n0 0.01 1500.5\n1 0.1 -2.5e-3\n2 1 3\n",
    "unnamed pandas with tabs": "\t0\t1\n0\t0.01\t1500.5\n1\t0.1\t-2.5e-3\n2\t1\t3\n",
    "pandas, saved twice": "Unnamed: 0,k,P\n0,0.01,1500.5\n1,0.1,-2.5e-3\n2,1,3\n",
    "no units": "k,P\n-,-\n0.01,1500.5\n0.1,-2.5e-3\n1,3\n",
    "rules": "k | P\n-----+-----\n0.01 | 1500.5\n0.1 | \u22122.5e-3\n1 | 3\n",
    "unnamed pandas": ",0,1\n0,0.01,1500.5\n1,0.1,-2.5e-3\n2,1,3\n",
}
REFUSED = {
    "": "no numbers",
    "k P\n": "no numbers",
    "1 2\n3\n5 6\n": "line 2: has 1 values, but line 1 has 2",
    "1 2\n3 nan\n5 6\n": "line 2: .*NaN",
    "1 2x\n3 4\n5 6\n": "line 1: .*no number",
    "a 1 2\nb 3 4\nc 5 6 7\n": "line 3: has 4 values",
    "1,2\n3,\n5,6\n": "line 2: .*empty",
    "1;1,234\n2;5,678\n": "line 1: the comma in 1,234",
    "1;1,234.5\n2;0.5\n": "line 1: the comma in 1,234.5",
    "0,5;1.000\n0,6;900\n": "line 1: the point in 1.000",
    "0,5;900\n0,6;1.000,5\n": "line 2: the point in 1.000,5",
    "0,5;0.5\n0,6;1,234\n": "line 2: the comma in 1,234",
    "#N/A,2\n3,4\n5,6\n": "line 1: .*NaN",
    "1;1 234.5;7\n2;2 345.6;8\n": "line 1: .*no number",
    "1 2\n3 4\nthe very end\n": "line 3: has 3 values",
    "0,05\n1,5\n": "one number or two",
    "shift\nabout 0.5\n0.6\n0.7\n": "line [23]: has . values",
    "a,1\nb,2\nTotal,3\n": "line 3: may be a sum",
    "1 5%\n2 6%\n": "line 1: .*no number",
    "1;0.5 mag\n2;0.6 mag\n": "line 1: .*no number",
}
DAMAGED = ["0.0l", "O.01", "1.2.3", "1e", "0.5x", "N/A", "null", "?", "***", "-", "<0.1", "#REF!"]


def read(tmp_path, text, **options):
    path = tmp_path / "table.txt"
    path.write_bytes(text.encode())
    return read_table(path, **options)


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them(tmp_path, form):
    np.testing.assert_array_equal(read(tmp_path, SAME[form]).values, CLEAN)


@pytest.mark.parametrize("text", REFUSED)
def test_damaged_or_ambiguous_files_are_named(tmp_path, text):
    with pytest.raises(InputError, match=f"table.txt.*{REFUSED[text]}"):
        _ = read(tmp_path, text).values


@pytest.mark.parametrize("cell", DAMAGED)
@pytest.mark.parametrize("rows", ["{}", "{} 5", "5,{}", "a;{}"])
@pytest.mark.parametrize("line", [1, 3])
def test_a_damaged_first_or_last_value_is_no_title(tmp_path, cell, rows, line):
    cells = [cell if row == line else f"{row}.5" for row in (1, 2, 3)]
    with pytest.raises(InputError, match=f"line {line}"):
        _ = read(tmp_path, "\n".join(map(rows.format, cells))).values


def test_a_last_line_that_is_parted_otherwise_hides_no_rows(tmp_path):
    with pytest.raises(InputError, match="line 3"):
        _ = read(tmp_path, "1 2\n3 4\n5;6\n").values


@pytest.mark.parametrize(
    ("title", "names"),
    [
        ("#  a,   b", ("a", "b")),
        ("a;b", ("a", "b")),
        ("# Columns: a b", ("a", "b")),
        ("# k  (h/Mpc)   P(k, z)  (Mpc/h)^3", ("k  (h/Mpc)", "P(k, z)  (Mpc/h)^3")),
        ("# k h/Mpc P Mpc^3/h^3", ("k h/Mpc", "P Mpc^3/h^3")),
        ("# 100*theta_s, ln10^{10}A_s", ("100*theta_s", "ln10^{10}A_s")),
        ('"mean z" "mean mu"', ("mean z", "mean mu")),
        ("#a\tb\n#sampler=fisher\n#n_varied=2", ("a", "b")),
    ],
)
def test_names_need_not_be_parted_as_the_data_are(tmp_path, title, names):
    assert read(tmp_path, title + "\n1.5 2\n3 4\n").headings == (names,)


def test_words_are_kept_apart(tmp_path):
    table = read(tmp_path, "# A survey\n#name z [Mpc] mu\nfirst 0.1 38\nsecond nan 39\n")
    assert table.titles == ("A survey", "name z [Mpc] mu")
    assert table.column("mu").tolist() == table.column("MU").tolist() == [38, 39]
    with pytest.raises(InputError, match=r"no column 'm'; choose from z \[Mpc\], mu"):
        table.column("m")
    with pytest.raises(InputError, match="more than one column 'a'"):
        read(tmp_path, "a a\n1 2\n").column("a")


def test_rows_of_any_length_may_follow_a_count(tmp_path):
    assert read(tmp_path, "2\n1 3 3\n4\n", counted=True).values.tolist() == [[1, 3], [3, 4]]
    assert read(tmp_path, "2\n1 3\n3 4\n", counted=True).values.tolist() == [[1, 3], [3, 4]]


def test_numpy_files(tmp_path):
    np.save(tmp_path / "vector.npy", [1, 2, 3])
    assert read_table(tmp_path / "vector.npy").values.tolist() == [[1], [2], [3]]
    np.save(tmp_path / "complex.npy", [1j])
    with pytest.raises(InputError, match="real numbers"):
        read_table(tmp_path / "complex.npy")
    with pytest.raises(InputError, match=r"absent\.txt: No such file"):
        read_table(tmp_path / "absent.txt")


def test_public_files(shared_data):
    desi = read_table(shared_data / "desi_gaussian_bao_ALL_GCcomb_mean.txt")
    assert desi.values.shape == (13, 2)
    assert desi.column("[value at z]")[0] == 7.94167639
    assert read_table(shared_data / "union3_covmat.txt").values.shape == (1 + 22**2, 1)
    assert read_table(shared_data / "union3_lcparam.txt").column(3)[0] == 36.630361
