"""The workflow's own files: inside the package in a wheel, and at the top of a checkout."""

from pathlib import Path

__all__ = ["DEFAULT_CONFIG", "DEFAULT_PROFILE", "SLURM_PROFILE", "SNAKEFILE", "STARTER"]

_PACKAGE = Path(__file__).parents[1]
_TOP = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

DEFAULT_CONFIG = _TOP / "config.yaml"
DEFAULT_PROFILE = _TOP / "profiles" / "default"
SLURM_PROFILE = _TOP / "workflow" / "profiles" / "slurm"
SNAKEFILE = _TOP / "Snakefile"
STARTER = _PACKAGE / "starter"
