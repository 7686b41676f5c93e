"""Studies of kind ``dali``: parameter bias in a model of a Gaussian data vector."""

from typing import Any

__all__ = ["DaliStudy"]


def __getattr__(name: str) -> Any:
    # Jobs import the tasks beside this file, and should not wait for the config machinery.
    if name == "DaliStudy":
        from fieldshift.campaign.kinds.dali.study import DaliStudy

        return DaliStudy
    raise AttributeError(name)
