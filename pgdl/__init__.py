"""A harness for the Predicting Generalization in Deep Learning competition format."""

import sys

from pgdl import _released

sys.meta_path.insert(0, _released.OldPaths())
__getattr__ = _released.old_submodule

from pgdl.api import (  # noqa: E402  (the hook must see every module load)
    attempts,
    check,
    compare,
    compare_table,
    estimate_accuracy,
    inspect_model,
    list_measures,
    list_tasks,
    load_task,
    measure,
    pack,
    paper_table,
    plot,
    score,
    stats,
    sweep,
    try_submission,
    values,
)
from pgdl_ingestion import __version__  # noqa: E402

__all__ = [
    "__version__",
    "attempts",
    "check",
    "compare",
    "compare_table",
    "estimate_accuracy",
    "inspect_model",
    "list_measures",
    "list_tasks",
    "load_task",
    "measure",
    "pack",
    "paper_table",
    "plot",
    "score",
    "stats",
    "sweep",
    "try_submission",
    "values",
]
