"""The data vector, covariance and scales in a SACC file, through the package ``sacc``."""

import io
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.studies.dali.blocks import SCALES, SaccSettings

__all__ = ["SaccContents", "read_sacc"]


class SaccContents(NamedTuple):
    """Of the chosen data points, in the order of the file."""

    data: np.ndarray
    covariance: np.ndarray | None
    scales: dict[str, np.ndarray]
    """For each kind of scale that some point is tagged with; NaN for the points that are not."""


def read_sacc(block: SaccSettings) -> SaccContents:
    try:
        import sacc
    except ImportError:
        raise InputError("a SACC file needs `pip install sacc`") from None
    if not block.file.is_file():
        raise InputError("there is no such file")
    try:
        with redirect_stdout(io.StringIO()):
            file = sacc.Sacc.load(str(block.file))
    except Exception as error:
        raise InputError(f"sacc cannot read it ({type(error).__name__}: {error})") from None
    for what, wanted, known in (
        ("data type", block.data_types, file.get_data_types()),
        ("tracer", block.tracers, file.tracers),
    ):
        for name in wanted or ():
            if name not in known:
                raise InputError(unknown(what, name, known))
    rows = [
        row
        for row, point in enumerate(file.data)
        if point.data_type in (block.data_types or [point.data_type])
        and set(point.tracers) <= set(block.tracers or point.tracers)
    ]
    if not rows:
        raise InputError("no data point is of that choice" if file.data else "holds no data point")
    tags = {
        kind: np.array([file.data[row].tags.get(kind, np.nan) for row in rows], dtype=float)
        for kind in SCALES
    }
    return SaccContents(
        np.array([file.data[row].value for row in rows], dtype=float),
        file.covariance.dense[np.ix_(rows, rows)] if file.has_covariance() else None,
        {kind: values for kind, values in tags.items() if not np.isnan(values).all()},
    )
