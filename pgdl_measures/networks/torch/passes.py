"""Passes through a module: how it takes the data, and what a watched pass of a few examples shows."""

import contextlib
import itertools
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, MASK, TOKEN_FIELDS, Tokens
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.records import Batch, to_array
from pgdl_measures.networks import outputs
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.calling import way_that_works
from pgdl_measures.networks.torch import calling
from pgdl_measures.networks.torch.graph import LayerGraph, weights_in_use, with_gradient
from pgdl_measures.networks.torch.watching import Lookup, Replacement, Watcher
from pgdl_measures.networks.torch.weights import named_weights, require_plain_weights

_EVERY_NUMBER = range(2**62)


class Pass(NamedTuple):
    logits: torch.Tensor
    watcher: Watcher
    output: torch.Tensor  # the logits, as the model made them
    mask: torch.Tensor | None  # [examples, tokens, 1]


class Survey(NamedTuple):
    graph: LayerGraph | Unsupported
    used: set[str] | None  # the names of the weights that these examples reach, if all steps were seen
    bytes_per_example: int
    runs_with_gradients: bool = True


class Passes:
    """`sample` has examples as the data gives them. `tokens` is the layout, if they are tokens."""

    def __init__(
        self, module: torch.nn.Module, sample: Batch, classes: int, has_tokens: bool, fields: Fields | None
    ) -> None:
        self._module, self._sample, self._fields = module, sample, fields
        self._inputs = fields.joined(sample) if fields else sample.inputs
        self.call = calling.Caller(module, sample.fields, sample.keyword, fields)
        self.call.require_mask_is_taken()
        self._order, self._member, self.takes_whole_numbers = torch.contiguous_format, 0, False
        self._beneath: tuple[int, int] | None = None  # where the logits are among the last calls' inputs
        self._unpadded: list[Any] = []
        # Whole numbers are tokens until no embedding turns out to get them.
        self.tokens = Tokens(sample.fields, None) if sample.is_whole and not fields else None
        lookup = self._settle_the_call().lookup
        self.table = lookup.table if lookup else None
        is_of_tokens = self.table is not None or (bool(has_tokens or sample.fields) and not fields)
        self.tokens = Tokens(sample.fields, self._padding_id(lookup)) if is_of_tokens else None
        casts = self._settle_the_logits(classes).casts_to_integers
        self.takes_whole_numbers = not self.tokens and (casts or not self._dtype.is_floating_point)
        self.dtype = np.float64 if self._dtype.itemsize == 8 or self._dtype is torch.int32 else np.float32
        has_convolutions = any(isinstance(part, torch.nn.Conv2d) for part in module.modules())
        if has_convolutions and self._inputs.ndim == 4 and not self.tokens and self.call.way.device.type == "cpu":
            self._try_channels_last()

    @property
    def _dtype(self) -> torch.dtype:
        return torch.float64 if self._fields else self.call.way.dtype or torch.int64

    def _settle_the_call(self) -> Watcher:
        """Floats go in their own type if they can, and whole numbers as floats if that changes nothing."""
        sample, weights = self._sample, calling.first_weight(self._module).dtype
        own, exact = map(calling.torch_dtype, (sample.dtype, sample.inputs.dtype))
        dtypes: list[Any] = (
            [own, weights, *[torch.int64] * sample.is_whole] if own.is_floating_point else [exact, weights]
        )
        as_given = [] if own.is_floating_point else [own, torch.int64]
        if self._fields or sample.fields:
            dtypes, as_given = [None, weights] if self._fields else [torch.int64], []
        forms = (
            calling.devices_of(self._module),
            [False, *[True] * bool(self._fields or sample.fields or sample.keyword)],
        )

        def run(way: calling.Way) -> np.ndarray:
            self.call.way = way
            for count in (2, 3):  # one count may also be that of the classes
                members = self._run(self.few(count))[0]
                calling.as_logits(max(members, key=lambda own: outputs.is_by_class(own.shape, count)), count)
            return np.concatenate([to_array(own).ravel() for own in members])

        ways, given_ways = (
            [calling.Way(*way) for way in itertools.product(*forms, dict.fromkeys(own))] for own in (dtypes, as_given)
        )
        try:
            self.call.way = way_that_works(ways, given_ways, run)
        except ValueError as error:
            if "padding token" not in str(error):
                raise
            # Hugging Face's decoders read a batch only if they know its padding, so they are told of what we add.
            self._unpadded = [own for own in _configs(self._module) if getattr(own, "pad_token_id", 0) is None]
            self.call.way = way_that_works(ways, given_ways, run)
        return self._run(self.few(3))[1]

    def _settle_the_logits(self, classes: int) -> Watcher:
        inputs = self.tokens.for_model(self._inputs) if self.tokens else self._inputs
        count = max(len(inputs), 2)  # `squeeze` would drop the axis of one example alone
        members, watcher = self._run(np.resize(inputs, (count, *inputs.shape[1:])), examples=count)
        labels = np.resize(self._sample.labels, count)
        self._member = outputs.member_with_logits(list(map(to_array, members)), labels, classes)
        calling.as_logits(output := members[self._member], count)
        calls = enumerate(watcher.last_inputs, -len(watcher.last_inputs))
        steps: dict[Any, Any] = {
            (call, place): own for call, given in calls for place, own in enumerate(given) if own is not None
        }
        steps[None] = output
        precision = max(
            (2 * torch.finfo(own.dtype).eps for own in steps.values() if own.is_floating_point()), default=0
        )
        rows = [np.float64(to_array(own)).reshape(count, -1) for own in steps.values()]
        self._beneath = list(steps)[outputs.logits_among(rows, max(precision, outputs.PRECISION))]
        return watcher

    def _padding_id(self, lookup: Lookup | None) -> int | None:
        """As a Hugging Face config declares it, or else the embedding."""
        ids = (
            [ADDED_PADDING]
            if self._unpadded
            else [getattr(own, "pad_token_id", None) for own in _configs(self._module)]
        )
        return next((own for own in (*ids, lookup and lookup.padding) if isinstance(own, int)), None)

    def run(
        self,
        batch: np.ndarray,
        wanted: Container[int] = (),
        replacements: Mapping[tuple[int, str], Replacement] | None = None,
        weights: Mapping[str, torch.Tensor] | None = None,
    ) -> Pass:
        """`batch` is in the model's layout."""
        members, watcher = self._run(batch, wanted, replacements, weights, len(batch) * bool(self._beneath))
        output = watcher.last_inputs[self._beneath[0]][self._beneath[1]] if self._beneath else members[self._member]
        if output is None:
            raise InputError("the model ends in other steps for other examples. Let it return its logits")
        mask = self.call.tensor(batch[..., 2].reshape(len(batch), -1, 1), torch.float32) if self.tokens else None
        return Pass(calling.as_logits(output, len(batch)), watcher, output, mask)

    def _run(
        self,
        batch: np.ndarray,
        wanted: Container[int] = (),
        replacements: Any = None,
        weights: Any = None,
        examples: int = 0,
    ) -> tuple[list[torch.Tensor], Watcher]:
        lookup, inputs = None, self.call.tensor(batch[..., 0] if self.tokens else batch, self._dtype, self._order)
        if self.tokens:
            embeddings = batch[..., len(TOKEN_FIELDS) :]
            lookup = Lookup(inputs.clone(), self.call.tensor(embeddings) if embeddings.size else None)
        watcher = Watcher(wanted, lookup, replacements, weights, examples, self.takes_whole_numbers)
        inputs = inputs if self.tokens else watcher.start(inputs)
        with self._knowing_the_padding(), watcher:
            return self.call(inputs, batch if self.tokens else None), watcher

    @contextlib.contextmanager
    def _knowing_the_padding(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for config in self._unpadded:
                stack.enter_context(patch.object(config, "pad_token_id", ADDED_PADDING))
            yield

    def logits(self, batch: np.ndarray) -> torch.Tensor:
        """Unwatched where that is possible, which is faster."""
        if self._beneath or self.tokens or self._unpadded:
            return self.run(batch).logits
        return calling.as_logits(self.call(self.call.tensor(batch, self._dtype, self._order))[self._member], len(batch))

    def _try_channels_last(self) -> None:
        """A CPU convolves faster with that order in memory. A module that calls `view` on an image cannot have it."""
        expected, self._order = self.logits(self.few(3)), torch.channels_last
        with contextlib.suppress(RuntimeError):
            if torch.allclose(self.logits(self.few(3)), expected, 0, 1e-5 * float(expected.abs().max())):
                return
        self._order = torch.contiguous_format

    def few(self, count: int) -> np.ndarray:
        inputs = self._inputs[np.arange(count) % min(len(self._inputs), 3)]
        inputs = self.tokens.for_model(inputs) if self.tokens else inputs
        inputs[:1] = self.padded(inputs[:1])
        return inputs

    def padded(self, example: np.ndarray) -> np.ndarray:
        """With its last token masked. Hugging Face's attention leaves a step out for a batch without padding."""
        if self.tokens and MASK in self._sample.fields and example.shape[1] > 1 and example[..., 2].all():
            example = example.copy()
            example[:, -1, 2] = 0
        return example

    @cached_property
    def survey(self) -> Survey:
        """It never fails, since many measures need no layers."""
        weights, used, size = named_weights(self._module), None, 100 * self.few(1).nbytes
        try:
            require_plain_weights(self._module)
            with calling.with_gradients():
                expected = self.run(self.few(3)).logits.detach()
                three, two = (self.run(self.few(count), _EVERY_NUMBER, weights=weights) for count in (3, 2))
                if not torch.allclose(three.logits, expected, 0, 0.01 * float(expected.abs().max()), equal_nan=True):
                    raise Unsupported("this measure looks at hidden layers, and the model writes into a view of one")
                reached = with_gradient(three.watcher, three.output)
                used = weights_in_use(three.watcher, reached)
                graph = LayerGraph(three.watcher, two.watcher, three.output, reached)
        except Unsupported as reason:
            return Survey(reason, used, size)
        except RuntimeError as error:  # as from numpy() inside the forward, or a step that has no derivative
            cause = f"this measure follows the model's gradients, and it does not run with them ({str(error)[:200]})"
            return Survey(Unsupported(cause), None, size, runs_with_gradients=False)
        return Survey(graph, used, sum(kept.value.nbytes for kept in three.watcher.kept.values()) // 3)


def _configs(module: torch.nn.Module) -> list[Any]:
    return list({id(part.config): part.config for part in module.modules() if hasattr(part, "config")}.values())
