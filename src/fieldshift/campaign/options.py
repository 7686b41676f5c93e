"""The config that Snakemake's ``config``, ``--configfile`` and ``--config`` describe.

Snakemake reads files as YAML 1.1, where 1e-3 is text, and makes text of every nested ``--config``
value. So files and the command line are read again here, and only the rest is taken from it.
"""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fieldshift.campaign.config import TOP_KEYS, Config, build_config, load_config
from fieldshift.campaign.yamlfile import parse_yaml, read_yaml
from fieldshift.errors import InputError

__all__ = ["config_from_options", "config_from_snakemake", "option_parser"]

SCALAR = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[tT]rue|[fF]alse|null")


def option_parser() -> argparse.ArgumentParser:
    """For those of Snakemake's options that fieldshift must know of."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config", "-C", nargs="*", default=[])
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    parser.add_argument("--directory", "-d", type=Path)
    parser.add_argument("--cores", "-c", nargs="?", const="all")
    return parser


def config_from_options(
    files: Sequence[Path], entries: Sequence[str], *, full: bool = False, only: Sequence[str] = ()
) -> Config:
    """The first file, or the papers' config, with the others and ``key=value`` entries over it."""
    values = _values(entries)
    full = _is_true(values.pop("full", full))
    overrides = [*(read_yaml(file) or {} for file in files[1:]), values]
    return load_config(files[0] if files else None, full=full, overrides=overrides, only=only)


def config_from_snakemake(
    config: Mapping[str, Any],
    files: Sequence[Path],
    arguments: Sequence[str],
    *,
    default: Path,
    is_module: bool,
) -> Config:
    """The config of a plain ``snakemake`` command, or of a workflow that has this one as a module.

    Args:
        config: As Snakemake has merged it, or as the caller gave it.
        files: The config files that Snakemake has read.
        arguments: Its command line.
        default: The config to run if there is no other.
        is_module: Whether the config is a caller's, which may have keys of its own.
    """
    import yaml  # Snakemake's own reader, to tell what it took from each file

    def ours(block: Any) -> dict[str, Any]:
        return {
            key: value for key, value in (block or {}).items() if key in TOP_KEYS or not is_module
        }

    rest = ours(config)
    full = _is_true(rest.pop("full")) if not isinstance(rest.get("full", {}), Mapping) else False
    as_read = [ours(yaml.safe_load(Path(file).read_bytes())) for file in files]
    used = [
        (Path(file), read)
        for file, read in zip(files, as_read, strict=True)
        if not is_module or ("studies" in read and _is_within(read["studies"], rest.get("studies")))
    ]
    overrides = [_typed(_difference(rest, [read for _, read in used]))]
    if not is_module:
        typed = _values(option_parser().parse_known_args(arguments)[0].config)
        overrides.append({key: value for key, value in typed.items() if key != "full"})
    if not used and is_module and "studies" in rest:
        return build_config(overrides[0], Path.cwd(), Path.cwd(), full=full)
    if not used:
        return load_config(full=full, overrides=overrides, default=default)
    first, *others = [ours(read_yaml(file)) for file, _ in used]
    folder = used[0][0].absolute().parent
    return build_config(first, folder, folder, full=full, overrides=[*others, *overrides])


def _values(entries: Sequence[str]) -> dict[str, Any]:
    values = {}
    for entry in entries:
        key, equals, text = entry.partition("=")
        if not equals:
            raise InputError(f"--config takes KEY=VALUE, not {entry!r}. Name the config before it.")
        values[key] = parse_yaml(text, f"--config {key}")
    return values


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1", "yes")


def _is_within(part: Any, whole: Any) -> bool:
    """Whether ``whole`` has every key that ``part`` has, at every depth."""
    if not isinstance(part, Mapping):
        return True
    return isinstance(whole, Mapping) and all(
        key in whole and _is_within(value, whole[key]) for key, value in part.items()
    )


def _difference(config: Mapping[Any, Any], files: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    """What ``config`` has that it did not get from the last of ``files`` to have that key."""
    changes = {}
    for key, value in config.items():
        read = [file[key] for file in files if isinstance(file, Mapping) and key in file]
        if read and isinstance(value, Mapping):
            if inner := _difference(value, read):
                changes[key] = inner
        elif not read or read[-1] != value:
            changes[key] = value
    return changes


def _typed(value: Any) -> Any:
    """With keys as text, and with the numbers and switches that Snakemake left as text restored."""
    if isinstance(value, Mapping):
        return {str(key): _typed(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(each) for each in value]
    return (
        parse_yaml(value, "config") if isinstance(value, str) and SCALAR.fullmatch(value) else value
    )
