from pathlib import Path

import pytest

from fieldshift.campaign.config import load_config
from fieldshift.campaign.yamlfile import read_yaml
from fieldshift.errors import InputError

TOY = "studies:\n  a:\n    kind: toy\n"
REFUSED = {
    "": "must be a mapping",
    "studies:\n": "at least one study",
    "studys: {}": "unknown key 'studys'; did you mean 'studies'",
    "studies: {a: {}}": "study a: needs a `kind`",
    "studies: {a: {kind: operator}}": "unknown kind 'operator'; did you mean 'operators'",
    "studies: {../a: {kind: toy}}": "cannot name a folder",
    "studies: {a: {kind: toy}, A: {kind: toy}}": "only in case",
    TOY + "    realisations: 3": "study a: unknown key 'realisations'; did you mean 'realizations'",
    TOY + "    seed: 1\n    seed: 2": "line 5: the key 'seed' is already on line 4",
    TOY + "    seed: many": "study a: seed: should be a valid integer.*not 'many'",
    TOY + "    scale: [1, x]": "study a: scale.item 2: should be a valid number.*not 'x'",
    TOY + "    scale: .nan": "study a: scale: .*finite number",
    TOY + "\tseed: 1": "line 4: .*not tabs",
    TOY + "    scale: [1, 2": "line 4",
    TOY + "    seed: !!python/name:os.system": "line 4",
}


@pytest.mark.parametrize("text", REFUSED)
def test_bad_configs_get_one_line_that_names_the_cause(project, text):
    project.config.write_text(text)
    with pytest.raises(InputError, match=f"config.yaml.*{REFUSED[text]}") as caught:
        load_config(project.config)
    assert "\n" not in str(caught.value)


def test_yaml_reads_as_people_expect(tmp_path):
    text = "\ufeffa: 1e-3\r\nb: 2.1e9\r\nc: 010\r\non: no\r\n1e3: [.5, 10_000, ~]\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode() + b"# caf\xe9\r\n")
    expected = {"a": 0.001, "b": 2.1e9, "c": 10, "on": "no", "1e3": [0.5, 10000, None]}
    assert read_yaml(tmp_path / "c.yaml") == expected


def test_studies_can_share_settings_through_anchors(project):
    project.config.write_text("studies:\n  a: &a {kind: toy, seed: 3}\n  b: {<<: *a, seed: 4}\n")
    assert [study.seed for study in load_config(project.config).studies.values()] == [3, 4]


def test_paths_are_relative_to_the_config(project):
    project.config.write_text("results: out\n" + TOY + "    weights: w.txt")
    config = load_config(project.config)
    assert config.results == project.folder / "out"
    assert config.studies["a"].weights == project.folder / "w.txt"
    assert not config.is_default


def test_the_papers_results_go_to_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for full in (False, True):
        config = load_config(full=full)
        assert config.is_default
        assert config.results == Path.cwd() / "results"


def test_full_blocks_apply_only_when_asked_for(project):
    project.config.write_text(TOY + "    full: {seed: 5}\nfull:\n  studies: {b: {kind: toy}}")
    seeds = [
        {name: study.seed for name, study in load_config(project.config, full=full).studies.items()}
        for full in (False, True)
    ]
    assert seeds == [{"a": 1}, {"a": 5, "b": 1}]
