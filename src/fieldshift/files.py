"""Files that are whole or absent, whatever kills their writer, and safe names for them."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from fieldshift.errors import InputError

__all__ = ["PARTIAL", "slug", "write_whole"]

PARTIAL = ".partial-"
"""How the name of everything unfinished begins."""


def write_whole(path: Path, content: bytes | str) -> None:
    """Write beside ``path``, flush to the disk, then rename."""
    partial = path.with_name(PARTIAL + secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def slug(text: str) -> str:
    """A recognizable form of any text that is safe in file names, patterns and commands."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:60] or "x"
