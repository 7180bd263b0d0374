"""What a worker runs as its submission, so that the built-in measures share each load of a model."""

import importlib
import warnings
from pathlib import Path
from typing import Any

from pgdl_ingestion.worker.entry import bind_settings
from pgdl_measures import opened


def complexity(
    model: Any, dataset: Any, name: str = "", label: str = "", settings: Any = None, checked: Any = None
) -> Any:
    if checked is None:  # a task's worker, which may run Python 3.7 and has no pgdl
        module = importlib.import_module("pgdl_measures.measures." + name)
        module = importlib.import_module(module.__name__ + ".complexity") if hasattr(module, "__path__") else module
        network, examples = opened(model, dataset)
        return bind_settings(module.complexity, settings, Path())(network, examples.with_work_of(label))
    from pgdl.studies.measuring import ModelAndData

    pair = ModelAndData(model, dataset, opened=checked.opened)
    value = pair.value(name, settings, label)
    for caution in pair.cautions:
        warnings.warn(caution, stacklevel=1)
    return value
