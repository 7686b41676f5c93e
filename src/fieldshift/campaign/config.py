"""A config file, read into validated studies."""

import importlib.util
import os
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fieldshift.campaign.bundled import DEFAULT_CONFIG
from fieldshift.campaign.study import Study
from fieldshift.campaign.yamlfile import read_yaml
from fieldshift.errors import InputError, about, unknown
from fieldshift.kinds import KINDS, REPRODUCTIONS, Kind

__all__ = ["TOP_KEYS", "Config", "build_config", "kind_of", "load_config", "load_study"]

TOP_KEYS = ("results", "studies", "full")


@dataclass(frozen=True)
class Config:
    results: Path
    folder: Path
    """What the paths in it are relative to."""
    blocks: Mapping[str, Mapping[str, Any]]
    """Each study as written, with its overrides applied."""
    studies: Mapping[str, Study]
    """Those that were asked for."""
    is_default: bool
    """Whether it is the config of the papers' tables."""


def load_config(
    path: Path | str | None = None,
    *,
    full: bool = False,
    overrides: Sequence[Mapping[str, Any]] = (),
    only: Sequence[str] = (),
    default: Path = DEFAULT_CONFIG,
) -> Config:
    """Read and validate a config.

    Args:
        path: Its file. With none it is ``default``, whose results go to the current folder.
        full: Whether to apply the ``full`` blocks, at the top and in each study.
        overrides: Changes that are then merged in, key by key.
        only: The studies to validate, if not all.
        default: The config of the papers' tables.
    """
    file = default if path is None else Path(path)
    written, folder = read_yaml(file), file.absolute().parent
    with about(file):
        home = Path.cwd() if path is None else folder
        return build_config(written, folder, home, full=full, overrides=overrides, only=only)


def build_config(
    written: Any,
    folder: Path,
    home: Path,
    *,
    full: bool = False,
    overrides: Sequence[Mapping[str, Any]] = (),
    only: Sequence[str] = (),
) -> Config:
    """The same, once it is read. Paths of inputs begin at ``folder``, and results at ``home``."""
    top = _sized(written, full)
    if isinstance(top.get("studies"), dict):
        top["studies"] = {
            name: _sized(block, full) if isinstance(block, dict) else block
            for name, block in top["studies"].items()
        }
    for changes in overrides:
        top = _merged(top, changes)
    for key in top:
        if key not in TOP_KEYS:
            raise InputError(unknown("key", key, TOP_KEYS))
    blocks, results = top.get("studies"), top.get("results", "results")
    if not blocks or not isinstance(blocks, dict):
        raise InputError("`studies` must hold at least one study, under its name")
    if not isinstance(results, str | int | float | Path):
        raise InputError("`results` must name a folder")
    if strangers := [name for name in only if name not in blocks]:
        raise InputError(unknown("study", strangers[0], blocks))
    output = Path(os.path.normpath(home / Path(str(results)).expanduser()))
    studies: dict[str, Study] = {}
    for place, (name, block) in enumerate(blocks.items()):
        with about(f"study {name}"):
            _check_name(name, list(blocks)[:place])
            if name in only or not only:
                studies[name] = load_study(block, folder).keeping_cache(output / name)
    is_default = DEFAULT_CONFIG.exists() and written == _default()
    return Config(output, folder, blocks, studies, is_default)


@cache
def _default() -> Any:
    return read_yaml(DEFAULT_CONFIG)


def load_study(block: Any, folder: Path | str = ".") -> Study:
    """Validate one study, whose paths are relative to ``folder``. Imports only its own kind."""
    study: type[Study] = pkgutil.resolve_name(kind_of(block).study)
    try:
        return study.model_validate(dict(block), context={"folder": Path(folder).absolute()})
    except ValidationError as error:
        raise InputError(_first_problem(error, block)) from None


def kind_of(block: Any) -> Kind:
    """Where the code of a block is: in fieldshift, or in a module ``fieldshift_<kind>``."""
    if not isinstance(block, Mapping) or "kind" not in block:
        raise InputError(f"needs a `kind`: {', '.join(KINDS)}")
    kind = str(block["kind"])
    for (base, key), reproduction in REPRODUCTIONS.items():
        if kind == base and key in block:
            return reproduction
    if kind in KINDS:
        return KINDS[kind]
    if kind.isidentifier() and importlib.util.find_spec(plugin := f"fieldshift_{kind}"):
        return Kind(f"{plugin}:{kind.title()}Study", f"{plugin}:section")
    raise InputError(unknown("kind", kind, KINDS))


def _sized(block: Any, full: bool) -> dict[str, Any]:
    """A block without its ``full`` key, whose contents are merged in if asked for."""
    if not isinstance(block, dict):
        raise InputError("must be a mapping with the key `studies`")
    changes = block.get("full", {})
    if not isinstance(changes, dict):
        raise InputError("`full` must hold the keys that --full changes")
    rest = {key: value for key, value in block.items() if key != "full"}
    return _merged(rest, changes) if full else rest


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}


def _check_name(name: str, earlier: Sequence[str]) -> None:
    """A study's name is its folder's, also on file systems that ignore case."""
    usable = name.isprintable() and 0 < len(name.encode()) <= 200 and name != "report.html"
    if not usable or "/" in name or name.startswith("."):
        raise InputError("this cannot name a folder; use a short name with no / or leading dot")
    if name.casefold() in map(str.casefold, earlier):
        raise InputError("another study's name differs from this only in case")


def _first_problem(error: ValidationError, block: Any) -> str:
    """One line from pydantic's list, which has an entry for each type that a value might have."""
    problems = [(_keys(problem, block), problem) for problem in error.errors()]
    keys, problem = max(
        (entry for entry in problems if entry[0][:1] == problems[0][0][:1]),
        key=lambda entry: (entry[1]["type"] == "value_error", len(entry[0])),
    )
    if problem["type"] == "missing":
        keys, text = keys[:-1], f"the key {keys[-1]!r} is required"
    elif problem["type"] == "value_error":
        text = problem["msg"].removeprefix("Value error, ")
    else:
        wanted = {p["msg"].removeprefix("Input ") for where, p in problems if where == keys}
        text = f"{' or '.join(sorted(wanted))}, not {problem['input']!r:.80}"
    return ": ".join([".".join(keys), text] if keys else [text])


def _keys(problem: Any, block: Any) -> list[str]:
    """The way to a bad value, without the names of types that pydantic puts in."""
    keys = []
    for step in problem["loc"]:
        if isinstance(block, Mapping) and step in block:
            keys.append(str(step))
            block = block[step]
        elif isinstance(block, list) and isinstance(step, int) and step < len(block):
            keys.append(f"item {step + 1}")
            block = block[step]
    return [*keys, str(problem["loc"][-1])] if problem["type"] == "missing" else keys
