"""Studies of kind ``operators``: A, and the shifts from operators that a model leaves out."""

from typing import Any

__all__ = ["OperatorsStudy"]


def __getattr__(name: str) -> Any:
    # Jobs import the tasks beside this file, and should not wait for the config machinery.
    if name == "OperatorsStudy":
        from fieldshift.campaign.kinds.operators.study import OperatorsStudy

        return OperatorsStudy
    raise AttributeError(name)
