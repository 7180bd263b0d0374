"""What `pgdl compare --load` runs as a submission: any built-in measure, with one opening of each model for all."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from pgdl.studies.measuring import ModelAndData
from pgdl.submissions.catalogue import measure_module
from pgdl_ingestion.worker.entry import bind_settings


def complexity(model: Any, dataset: Any, name: str = "", settings: Any = None, shared: Any = None) -> Any:
    bind_settings(measure_module(name).complexity, settings, Path())  # it names a wrong one
    # The work on the data outlives the row, for the next one that loads the same examples.
    pair = shared.setdefault("opened", ModelAndData(model, dataset, holder=complexity))
    pair.cautions.clear()
    value = pair.value(name, settings)
    for caution in pair.cautions:
        warnings.warn(caution, stacklevel=1)
    return value
