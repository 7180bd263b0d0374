"""Finds columns by name, and tells hyperparameters from ids, dates and logged results."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pgdl.tables.names import plain
from pgdl.tables.sheet import Sheet
from pgdl_scoring.design import is_mostly_a_grid

_ACCURACY = "(top_?1_)?(acc|accuracy)(_?top_?1|_?1|_pct|_percent)?"
USUAL_NAMES = {
    "train_acc": rf"(final_)?(train(ing)?_?{_ACCURACY}|{_ACCURACY}_train(ing)?)",
    "test_acc": rf"(final_)?(test(ing)?_?{_ACCURACY}|{_ACCURACY}_test)",
    "gap": r"((gen|generali[sz]ation)_)?gap",
    "test_size": r"test_size|n_test|num_test",
    "checkpoint": r"(checkpoint|ckpt)(_path|_file)?",
    "initial_checkpoint": r"init(ial)?_(checkpoint|ckpt)(_path|_file)?",
    "name": r"(run|model)(_name|_id)?|name|id",
    "task": r"task",
    "state": r"state|status",
}

# By a word in the name. The first that fits decides.
_NOT_HYPERPARAMETERS = {
    "repeats a setting": "seed|rep|repeat|repetition|replicate|trial|fold|random_state",
    "names or describes a run": "id|idx|index|uuid|hash|unnamed|run|job|state|status|user|notes?|comments?|tags?|sweep|"
    "description|experiment|project|entity|host(name)?|gpu|device|commit|source|version|wandb|^name$|^group$|^task$",
    "is a path": "path|file(name)?|dir|folder|uri|url|checkpoint|ckpt",
    "is a time": "date|time|timestamp|created|updated|started|finished|runtime|duration|elapsed|seconds|minutes|hours",
}
_LOGGED = (
    "loss|acc|accuracy|err|error|gap|score|f1|auc|ece|nll|top[15]|best|final|val|valid|flops|^epoch$|^(global_)?step$|"
    "(n|num)_param(eter)?s"
)
_TUNED = (
    r"lr|learning_?rate|rate|wd|decay|l[12]|drop\w*|momentum|beta_?\d?|eps(ilon)?|alpha|gamma|lambda|rho|batch\w*|bs|"
    r"width|depth|layers|units|hidden|filters|channels|dim|epochs|steps|warmup|smoothing|mixup|aug\w*|noise|reg\w*|"
    r"clip\w*|temperature|hp?\d+"
)
_PATH = re.compile(r"[/\\].*\.\w+$|^[/~\\]|^\w+:[/\\]|\.(keras|h5|hdf5|pt2?|pth|ckpt|npz)$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}([/.])\d\d?\1\d{2,4}\b|\d\d?:\d\d")


def matching(names: Iterable[str], role: str, given: str | None = None) -> list[str]:
    """The columns that may be the one that the user named, or else the one with this role."""
    names = list(names)
    if given is None:
        found = [name for name in names if re.fullmatch(USUAL_NAMES[role], plain(name))]
        return [name for name in found if plain(name) == role] or found
    return [given] if given in names else [name for name in names if plain(name) == plain(given) != ""]


def find_column(sheet: Sheet, role: str, given: str | None = None) -> str | None:
    """None only if the user named none, and no column has a usual name."""
    found = matching(sheet.columns, role, given)
    if len(found) > 1:
        raise sheet.fault(f"{' and '.join(map(repr, found))} could each be {given or role}. Name one exactly")
    if given is not None and not found:
        raise sheet.fault(f"has no column {given!r}. {listing(sheet)}")
    return found[0] if found else None


def listing(sheet: Sheet) -> str:
    return f"Its columns are: {', '.join(list(sheet.columns)[:40])[:600]}"


def choose_hyperparameters(columns: Mapping[str, Sequence[Any]]) -> tuple[list[str], dict[str, str]]:
    """The hyperparameters, and for each other column why it is none. An empty cell is None."""
    declared = [name for name in columns if name.lower().startswith("params.")]  # as MLflow's are
    reasons = {
        name: reason
        for name, cells in columns.items()
        if (reason := "is not among the params" if declared and name not in declared else _objection(name, cells))
    }
    # Fewest values first: once some make a grid that tells all runs apart, the rest can only follow from them.
    kept: list[str] = []
    for name in sorted((name for name in columns if name not in reasons), key=lambda name: len(set(columns[name]))):
        cells, varying = columns[name], [other for other in kept if len(set(columns[other])) > 1]
        grid, distinct = [columns[other] for other in varying], len(set(cells))
        twins = [
            other
            for other in varying
            if len(set(zip(columns[other], cells, strict=True))) == distinct == len(set(columns[other]))
        ]
        if twins and 2 * distinct <= len(cells):
            reasons[name] = f"changes together with {twins[0]}"
        elif (
            len(grid) > 1
            and is_mostly_a_grid(grid)
            and math.prod(len(set(c)) for c in grid) >= len(cells) == len(set(zip(*grid, strict=True)))
        ):
            reasons[name] = "follows from the grid"
        elif (distinct == 1 or 2 * distinct > len(cells)) and not _has_word(name, _TUNED) and name not in declared:
            reasons[name] = "has one value" if distinct == 1 else "differs in most runs, as a logged value does"
        else:
            kept.append(name)
    return [name for name in columns if name in kept], reasons


def _objection(name: str, cells: Sequence[Any]) -> str | None:
    filled = [cell for cell in cells if cell is not None]
    texts = [cell for cell in filled if isinstance(cell, str)]
    if not filled:
        return "is empty"
    if name.startswith(("_", "tags.", "mlflow.")):
        return "names or describes a run"
    if reason := next((reason for reason, words in _NOT_HYPERPARAMETERS.items() if _has_word(name, words)), None):
        return reason
    if name.lower().startswith(("metrics.", "summary.")) or (
        not texts and _has_word(name, _LOGGED) and len(set(filled)) > 1
    ):
        return "is a logged result"
    for reason, pattern in (("is a path", _PATH.search), ("is a time", _DATE.match)):
        if len(texts) == len(filled) and all(map(pattern, texts)):
            return reason
    return "names or describes a run" if len(set(texts)) > max(len(cells) / 2, 2) else None


def _has_word(name: str, words: str) -> bool:
    return re.search(f"(^|_)({words})($|_)", plain(name)) is not None
