"""Runs measures on a user's own model, in this process."""

import contextlib
import inspect
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.studies.fractal import fractal
from pgdl.submissions.catalogue import CATALOGUE, FAMILIES, SAMPLE, measure_module
from pgdl.submissions.in_process import complexity_in
from pgdl.submissions.staging import without_library
from pgdl_ingestion.files import InputError
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.worker.entry import as_value, bind_settings
from pgdl_measures.data.readers.checks import is_near_chance
from pgdl_measures.data.readers.sources import undisturbed
from pgdl_measures.networks import validation
from pgdl_measures.networks.base import Network, Unsupported

# The measures that read only the first examples, and the settings whose product says how many.
_FIRST_EXAMPLES = {"jacobian": ("batches", "batch_size"), "augmentation": ("examples",)}

_turn = threading.RLock()  # calls from several threads would share the work per dataset, and the model's mode

Request = tuple[str, Mapping[str, Any]]  # a built-in measure's name, and its settings


class ModelAndData:
    """A model and its training data, which are opened once for all measures. `cautions` gathers what to warn of."""

    def __init__(
        self, model: Any, data: Any, requests: Iterable[Request] = (), opened: validation.Opened | None = None
    ) -> None:
        self._model, self._data, self._requests, self._opened = model, data, list(requests), opened
        self.cautions: dict[str, None] = {}

    def value(self, name: str, settings: Mapping[str, Any], label: str = "") -> float | dict[str, float]:
        """Of a built-in measure. `label` tells it from the same one with other settings."""
        bind_settings(measure_module(name).complexity, dict(settings), Path())  # it names a wrong one
        found = self.result(name, fractal if name == SAMPLE else measure_module(name).complexity, settings, label)
        if isinstance(found, dict):
            return {key: finite_value(f"{name}[{key}]", value) for key, value in found.items()}
        return finite_value(name, float(found))

    def result(self, name: str, function: Callable[..., Any], settings: Mapping[str, Any], label: str = "") -> Any:
        """Of a function in the module of the measure `name`."""
        try:
            with _turn, undisturbed():
                needs_data = CATALOGUE[name].reads_examples or (name in FAMILIES and self._data is not None)
                network, examples = self._checked() if needs_data else (self._weights, None)
                with network.in_use():
                    return function(network, examples and examples.with_work_of(label or name), **settings)
        except (InputError, Unsupported) as error:
            cause = str(error) if str(error).startswith(name) else f"{name}: {error}"
            raise type(error)(cause if cause.endswith("?") else f"{cause}.") from error.__cause__

    def own_value(self, measure: Submission | Callable[..., Any]) -> float | dict[str, float]:
        """The user's code gets the very objects, with a PyTorch module in evaluation mode."""
        with _turn, undisturbed(), contextlib.ExitStack() as stack:
            if validation.is_a(self._model, "torch", "Module"):
                from pgdl_measures.networks.torch.evaluating import evaluating

                stack.enter_context(evaluating(self._model))
            function = measure if callable(measure) else stack.enter_context(complexity_in(without_library(measure)))
            return as_value(function(self._model, self._data))

    @property
    def opened(self) -> validation.Opened:
        if self._opened is None:
            counts = [_examples_read(*request) for request in self._requests if CATALOGUE[request[0]].reads_examples]
            self._opened = validation.open_both(
                self._model, self._data, max(counts) if counts and all(counts) else None
            )
        return self._opened

    @cached_property
    def _weights(self) -> Network:
        # A look at a generator's first examples would take them away from the other measures.
        if self._opened or isinstance(getattr(self._data, "data", self._data), Iterator):
            return self.opened.network
        return validation.open_weights(self._model, self._data)

    def _checked(self) -> tuple[Network, Any]:
        network, examples, logits, labels = self.opened
        if is_near_chance(logits.argmax(axis=1), labels):
            accuracy = f"The model's accuracy on this training data is {np.mean(logits.argmax(axis=1) == labels):.0%}"
            self.cautions[f"{accuracy}, which is near chance. Is the preprocessing missing?"] = None
        return network, examples


def finite_value(name: str, value: float) -> float:
    if not math.isfinite(value):
        raise InputError(
            f"{name}: its value is {value}. Some of the model's weights may not be finite."
            " Check whether its training diverged."
        )
    return value


def _examples_read(name: str, settings: Mapping[str, Any]) -> int:
    """0 for all."""
    if name not in _FIRST_EXAMPLES:
        return 0
    parameters = inspect.signature(measure_module(name).complexity).parameters
    return math.prod(settings.get(key, parameters[key].default) for key in _FIRST_EXAMPLES[name])
