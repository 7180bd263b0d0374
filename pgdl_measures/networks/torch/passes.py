"""Passes through a module: how it takes the data, and what a watched pass of a few examples shows."""

import contextlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TOKENS
from pgdl_measures.data.layouts import MASK, TOKEN_FIELDS, Tokens
from pgdl_measures.data.readers.records import to_array
from pgdl_measures.networks import outputs
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.calling import Given
from pgdl_measures.networks.torch import calling
from pgdl_measures.networks.torch.evaluating import with_gradients
from pgdl_measures.networks.torch.graph import LayerGraph, weights_in_use, with_gradient
from pgdl_measures.networks.torch.watching import Lookup, Watcher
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
    """`tokens` is the layout, if the examples are tokens."""

    def __init__(self, module: torch.nn.Module, given: Given) -> None:
        self._module, self._given, self._inputs, batch = module, given, given.inputs, given.batch
        self.call = calling.Caller(module, given)
        self._order, self._member, self.takes_whole_numbers = torch.contiguous_format, 0, False
        self._beneath: tuple[int, int] | None = None  # where the logits are among the last calls' inputs
        # Whole numbers are tokens until no embedding turns out to get them.
        self.tokens = Tokens(batch.fields, None) if batch.is_whole and not given.fields else None
        self.call.settle(self._outputs_by)
        lookup = self._run(self.few(3))[1].lookup
        self.table, is_declared = lookup.table if lookup else None, given.kind == TOKENS or batch.fields
        are_tokens = self.table is not None or (is_declared and not given.fields)
        self.tokens = Tokens(batch.fields, self.call.padding_id(lookup and lookup.padding)) if are_tokens else None
        casts = self._settle_the_logits().casts_to_integers
        self.takes_whole_numbers = not self.tokens and (casts or not self.call.dtype.is_floating_point)
        has_convolutions = any(isinstance(part, torch.nn.Conv2d) for part in module.modules())
        if has_convolutions and self._inputs.ndim == 4 and not self.tokens and self.call.way.device.type == "cpu":
            self._try_channels_last()

    def _outputs_by(self, way: calling.Way) -> np.ndarray:
        self.call.way = way
        for count in (2, 3):  # one count may also be that of the classes
            members = self._run(self.few(count))[0]
            calling.as_logits(max(members, key=lambda own: outputs.is_by_class(own.shape, count)), count)
        return np.concatenate([to_array(own).ravel() for own in members])

    def _settle_the_logits(self) -> Watcher:
        rows = np.arange(count := max(len(self._inputs), 2)) % len(self._inputs)  # `squeeze` would drop a lone one
        inputs, labels = self._inputs[rows], self._given.batch.labels[rows]
        members, watcher = self._run(self.tokens.for_model(inputs) if self.tokens else inputs, examples=count)
        features = [number for number, own in enumerate(members) if own in watcher.features]
        self._member = outputs.member_with_logits(list(map(to_array, members)), labels, self._given.classes, features)
        calling.as_logits(members[self._member], count)
        calls = enumerate(watcher.last_inputs, -len(watcher.last_inputs))
        steps: Any = {(call, at): own for call, given in calls for at, own in enumerate(given) if own is not None}
        steps[None] = members[self._member]
        precisions = [2 * torch.finfo(own.dtype).eps for own in steps.values() if own.is_floating_point()]
        values = [np.float64(to_array(own)).reshape(count, -1) for own in steps.values()]
        self._beneath = list(steps)[outputs.logits_among(values, max([outputs.PRECISION, *precisions]))]
        return watcher

    def run(self, batch: np.ndarray, **watching: Any) -> Pass:
        """`batch` is in the model's layout. The rest is for the `Watcher`."""
        members, watcher = self._run(batch, examples=len(batch) * bool(self._beneath), **watching)
        output = watcher.last_inputs[self._beneath[0]][self._beneath[1]] if self._beneath else members[self._member]
        if output is None:
            raise InputError("the model ends in other steps for other examples. Let it return its logits")
        mask = self.call.tensor(batch[..., 2].reshape(len(batch), -1, 1), torch.float32) if self.tokens else None
        return Pass(calling.as_logits(output, len(batch)), watcher, output, mask)

    def _run(self, batch: np.ndarray, **watching: Any) -> tuple[list[torch.Tensor], Watcher]:
        lookup, inputs = None, self.call.tensor(batch[..., 0] if self.tokens else batch, self.call.dtype, self._order)
        if self.tokens:
            embeddings = batch[..., len(TOKEN_FIELDS) :]
            lookup = Lookup(inputs.clone(), self.call.tensor(embeddings) if embeddings.size else None)
        watcher = Watcher(lookup=lookup, follows_integers=self.takes_whole_numbers, **watching)
        inputs = inputs if self.tokens else watcher.start(inputs)
        with watcher:
            return self.call(inputs, batch if self.tokens else None), watcher

    def logits(self, batch: np.ndarray) -> torch.Tensor:
        """Unwatched where that is possible, which is faster."""
        if self._beneath or self.tokens:
            return self.run(batch).logits
        members = self.call(self.call.tensor(batch, self.call.dtype, self._order))
        return calling.as_logits(members[self._member], len(batch))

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
        if self.tokens and MASK in self._given.batch.fields and example.shape[1] > 1 and example[..., 2].all():
            example = example.copy()
            example[:, -1, 2] = 0
        return example

    @cached_property
    def survey(self) -> Survey:
        """It never fails, since many measures need no layers."""
        weights, used, size = named_weights(self._module), None, 100 * self.few(1).nbytes
        try:
            require_plain_weights(self._module)
            with with_gradients():
                trained: dict[int, torch.Tensor] = {}
                expected = self.run(self.few(3), trained=trained).logits.detach()
                for key in trained.keys() - map(id, weights.values()):
                    weights[f"an unregistered tensor ({key:#x})"] = trained[key]
                three, two = (self.run(self.few(count), wanted=_EVERY_NUMBER, weights=weights) for count in (3, 2))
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
