"""Studies of kind ``mocks``: what an analysis of mock galaxy fields really infers."""

from typing import Any

__all__ = ["MocksStudy"]


def __getattr__(name: str) -> Any:
    # Jobs import the tasks beside this file, and should not wait for the config machinery.
    if name == "MocksStudy":
        from fieldshift.campaign.kinds.mocks.study import MocksStudy

        return MocksStudy
    raise AttributeError(name)
