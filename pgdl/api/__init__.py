"""The Python API, for notebooks. Importing it starts no TensorFlow."""

from pgdl.api.commands import (
    attempts,
    check,
    inspect_model,
    list_measures,
    list_tasks,
    pack,
    paper_table,
    stats,
    sweep,
    try_submission,
)
from pgdl.api.declared import Examples
from pgdl.api.estimates import estimate_accuracy
from pgdl.api.notebook import load_task, values
from pgdl.api.scores import compare, measure, score
from pgdl.api.tables import compare_table, plot

__all__ = [
    "Examples",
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
