"""Runs measures on a user's own model, in this process."""

import contextlib
import inspect
import math
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pgdl.studies.fractal import fractal
from pgdl.submissions.catalogue import CATALOGUE, FAMILIES, SAMPLE, measure_module
from pgdl_ingestion.files import InputError
from pgdl_measures.networks import validation
from pgdl_measures.networks.base import Network, Unsupported

# The measures that read only the first examples, and the settings whose product says how many.
_FIRST_EXAMPLES = {"jacobian": ("batches", "batch_size"), "augmentation": ("examples",)}
_DEPEND_ON_THE_KIND = ("gap_estimate", "boundary_scaling", "augmentation", "augment_margin")

_turn = threading.RLock()  # calls from several threads would share the work per dataset, and the model's mode

Request = tuple[str, Mapping[str, Any]]  # a built-in measure's name, and its settings


class ModelAndData:
    """A model and its training data, which are opened once for all measures. `cautions` gathers what to warn of."""

    def __init__(self, model: Any, data: Any, requests: Iterable[Request] = (), holder: Any = None) -> None:
        self._model, self._data, self._requests, self._holder = model, data, list(requests), holder
        self.cautions: dict[str, None] = {}

    def value(self, name: str, settings: Mapping[str, Any]) -> float | dict[str, float]:
        with _noting_warnings_of(measure_module(name), self.cautions):
            found = self.result(name, fractal if name == SAMPLE else measure_module(name).complexity, settings)
        if isinstance(found, dict):
            return {key: finite_value(f"{name}[{key}]", value) for key, value in found.items()}
        return finite_value(name, float(found))

    def result(self, name: str, function: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
        """Of a function in the module of the measure `name`."""
        try:
            with _undisturbed():
                # heavy_tails follows the layers, which some models show only on their examples.
                needs_data = CATALOGUE[name].reads_examples or (name in FAMILIES and self._data is not None)
                network, examples = self._checked_for(name) if needs_data else (self._weights, None)
                with network.in_use():
                    return function(network, examples, **settings)
        except (InputError, Unsupported) as error:
            cause = str(error) if str(error).startswith(name) else f"{name}: {error}"
            raise type(error)(cause if cause.endswith("?") else f"{cause}.") from error.__cause__

    def own_value(self, function: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
        """A user's function gets the very objects, with a PyTorch module in evaluation mode."""
        with _undisturbed(), contextlib.ExitStack() as stack:
            if validation.is_a(self._model, "torch", "Module"):
                from pgdl_measures.networks.torch.calling import evaluating

                stack.enter_context(evaluating(self._model))
            return function(self._model, self._data, **settings)

    @cached_property
    def opened(self) -> validation.Opened:
        counts = [_examples_read(*request) for request in self._requests if CATALOGUE[request[0]].reads_examples]
        return validation.open_both(
            self._model, self._data, max(counts) if counts and all(counts) else None, self._holder
        )

    @cached_property
    def _weights(self) -> Network:
        # A look at a generator's first examples would take them away from the other measures.
        if "opened" in vars(self) or isinstance(getattr(self._data, "data", self._data), Iterator):
            return self.opened.network
        return validation.open_weights(self._model, self._data)

    def _checked_for(self, name: str) -> tuple[Network, Any]:
        network, examples, doubt, caution = self.opened
        if doubt and name in _DEPEND_ON_THE_KIND:
            if not network.has_gradients:  # no release took such models, so none has a way of going on
                raise InputError(doubt[0].lower() + doubt[1:])
            self.cautions[f"{doubt}. They were taken as {examples.kind}, with channels {network.layout.channels}."] = (
                None
            )
        self.cautions |= {caution: None} if caution else {}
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


@contextlib.contextmanager
def _noting_warnings_of(module: ModuleType, cautions: dict[str, None]) -> Iterator[None]:
    """A measure's own warnings reach the user as the others about a model do. Any other is shown as usual."""
    with _turn, warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Any, category: type[Warning], filename: str, *rest: Any) -> None:
            if filename == module.__file__ and category is UserWarning:
                cautions[str(message)] = None
            else:
                show(message, category, filename, *rest)

        warnings.showwarning = note  # type: ignore[assignment]
        warnings.filterwarnings("always", category=UserWarning, module=module.__name__)
        yield


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A training loop's random numbers go on as if there had been no call."""
    with _turn, contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng([]))
        yield
