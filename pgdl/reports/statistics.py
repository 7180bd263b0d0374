"""The statistics that comparison.tex can show."""

from collections.abc import Iterable

from pgdl.reports.literature import COMPETITION
from pgdl_ingestion.files import InputError

SCORE, TAU, GRANULATED, SIGN_ERROR = "score", "tau", "granulated", "sign-error"
# With the key of the paper that defines each.
STATISTICS = {
    SCORE: COMPETITION,
    TAU: "kendall1938new",
    GRANULATED: "jiang2019fantastic",
    SIGN_ERROR: "dziugaite2020search",
}


def checked_statistics(names: Iterable[str]) -> list[str]:
    chosen = list(dict.fromkeys(name.lower().replace("_", "-") for name in names))
    if unknown := [name for name in chosen if name not in (*STATISTICS, "all")]:
        raise InputError(
            f"The LaTeX table has no statistic {unknown[0]!r}. Choose from: {', '.join(STATISTICS)}, or all."
        )
    return list(STATISTICS) if "all" in chosen else chosen or [SCORE]
