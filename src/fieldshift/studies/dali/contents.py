"""What a file's header says that its numbers are, against the key that the file was given under."""

import re
from collections.abc import Sequence

from fieldshift.errors import InputError

__all__ = ["require_contents"]

COVARIANCE = r"(co)?variances?|covar|covmat|cov|var"
ERRORS = r"\w*err(or)?s?|sig(ma)?s?|σ|std(dev)?|deviations?|uncertaint(y|ies)|rms"
SQUARED = r"(\^|\*\*)\{?2|²| ?sq(uared)?"
# In order: each phrase is taken out once it is understood, so "inverse covariance" is one name.
PHRASES = (
    ("inverse", rf"(inv(erse|erted)?|1/) ?(of )?(the )?({COVARIANCE}|{ERRORS})"),
    ("inverse", rf"({COVARIANCE}|c|sigma) ?(inv(erse)?|\^?\W?-1|⁻¹)"),
    ("inverse", r"inv(erse|erted)?|icov|ivar|(?<!single )(?<!double )precision|fisher|hessian"),
    ("other", rf"(log|ln|log10|sqrt|root of( the)?|relative|fractional)\W?({COVARIANCE})"),
    ("covariance", rf"({ERRORS})(2|{SQUARED})|(sigma|σ)( \w+|\(\w+\))({SQUARED})"),
    ("covariance", rf"{COVARIANCE}|squared ({ERRORS})"),
    ("errors", rf"{ERRORS}|sqrt|square roots?"),
    ("other", r"corr(elation)?s?( matrix| coefficients?|$)|cholesky|weights?( matrix|$)"),
)
# Where a file came from says nothing of what it holds.
PROVENANCE = re.compile(
    r"[\W\d]*$|(generated|created|made|written|exported|produced|saved|copyright)\b"
    r"|(source|author|date|version|sep)\s*[:=]",
    re.IGNORECASE,
)


def require_contents(
    titles: Sequence[str], *, stated: str | None, is_vector: bool, remedy: str
) -> None:
    """Raise unless a header agrees with what the numbers will be taken for.

    Args:
        titles: The lines of the header, or the label of the one column that is read.
        stated: What the config says they are: covariance, errors or inverse. With None they are
            taken for a covariance, so the header must name nothing else. Above a vector, which
            could hold anything, it must also name variances.
        is_vector: Whether there is one number for each data point.
        remedy: The keys that would settle it.
    """
    said = {title: named for title in titles if (named := _named(title, is_vector))}
    if stated:
        # A Fisher matrix may be followed by its program's settings, which speak of a covariance.
        heard = [*said.values()][: 1 if stated == "covariance" else None]
        against = [] if any(named & {stated, "other"} for named in heard) else [*said][:1]
    else:
        against = [title for title, named in said.items() if named != {"covariance"}]
        unknown = [title for title in titles if title not in said and not PROVENANCE.match(title)]
        # Beside a line that names variances, a sentence may say anything, but a label may not.
        against += [at for at in unknown if is_vector and (not said or at.isidentifier())]
    if against:
        wanted = {"errors": "errors", "inverse": "an inverse"}.get(stated or "") or (
            "variances" if is_vector else "a covariance"
        )
        raise InputError(
            f"its header says {against[-1]!r:.100}, which does not plainly mean {wanted}. "
            f"Say what it holds, with {remedy}"
        )


def _named(title: str, is_vector: bool) -> set[str]:
    text, named = " ".join(title[:1000].lower().replace("_", " ").split()), set()
    for contents, phrase in PHRASES:
        text, count = re.subn(rf"(?<![^\W\d])({phrase})(?!\w)", ";", text)
        if count and (is_vector or contents != "errors"):
            named.add(contents)
    return named
