"""The one exception that is shown to users without a traceback."""

__all__ = ["InputError"]


class InputError(ValueError):
    """Input that cannot give a result. The message names the cause, and any cure."""
