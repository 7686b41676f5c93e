"""The one exception that is shown to users without a traceback, and words for its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

__all__ = ["InputError", "about", "unknown"]


class InputError(ValueError):
    """Input that cannot give a result. The message names the cause, and any cure."""


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a ``name`` that is not among the ``known`` ones, with the nearest that is."""
    folded = {each.lower(): each for each in known}
    if nearest := get_close_matches(str(name).lower(), folded, n=1):
        return f"unknown {what} {name!r}; did you mean {folded[nearest[0]]!r}?"
    return f"unknown {what} {name!r}; choose from {', '.join(folded.values())}"


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Say what any ``InputError`` raised inside is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
