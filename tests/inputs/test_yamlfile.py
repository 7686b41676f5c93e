import pytest

from fieldshift.campaign.yamlfile import parse_yaml
from fieldshift.errors import InputError


def tower(first, level):
    rows = [f"a0: &a0 {first}"]
    rows += [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, 10)]
    return "\n".join(rows)


REFUSED = {
    "nine levels of ten": (tower("[x]", "[{}]"), "aliases repeat"),
    "nine levels of nothing": (tower("[]", "[{}]"), "aliases repeat"),
    "nine levels of merges": (tower("{x: 1}", "{{<<: [{}]}}"), "aliases repeat"),
    "a long text, often": (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 100}]", "aliases repeat"),
    "a cycle": ("a: &a [1, *a]", "inside its own anchor"),
    "a merge of itself": ("a: &a {<<: *a}", "inside its own anchor"),
    "nested": ("[" * 40 + "]" * 40, "more than 30 deep"),
    "nested beyond Python's stack": ("- " * 5000 + "x", "more than 30 deep"),
    "twice beside a merge": ("a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}", "line 2: the key 'y'"),
    "a list as a key": ("[a, b]: 1", "a key must be a name"),
    "a false tag": ("a: !!bool maybe", "not YAML"),
    "an endless number": ("a: " + "9" * 5000, "not YAML"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    text, message = REFUSED[name]
    with pytest.raises(InputError, match=f"^--config.*{message}"):
        parse_yaml(text, "--config")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("{a: {b: [2.1e9, no]}}", {"a": {"b": [2.1e9, "no"]}}),
        ("[2027-01-02, 2027_01, 1_000_000, =]", ["2027-01-02", "2027_01", 10**6, "="]),
        ("{1: a, true: b, null: c}", {"1": "a", "true": "b", "null": "c"}),
        ("[&a 1, *a, &a 2, *a]", [1, 1, 2, 2]),
    ],
)
def test_values(text, value):
    assert parse_yaml(text, "text") == value
