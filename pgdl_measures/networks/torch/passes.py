"""Passes through a module: how it takes the data, and what a watched pass of a few examples shows."""

import contextlib
import itertools
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import MASK, TOKEN_FIELDS, Tokens
from pgdl_measures.data.readers.records import Batch
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.torch.calling import Caller, as_logits
from pgdl_measures.networks.torch.graph import LayerGraph
from pgdl_measures.networks.torch.watching import Lookup, Replacement, Watcher
from pgdl_measures.networks.torch.weights import named_weights, require_plain_weights

_EVERY_NUMBER = range(2**62)


class Pass(NamedTuple):
    logits: torch.Tensor
    watcher: Watcher
    output: torch.Tensor  # the logits, as the model made them
    is_squashed: bool
    mask: torch.Tensor | None  # [examples, tokens, 1]


class Survey(NamedTuple):
    graph: LayerGraph | Unsupported
    used: set[str] | None  # the names of the weights, if all steps were seen
    bytes_per_example: int
    runs_with_gradients: bool = True


class Passes:
    """`first` has a few examples as the data gives them. `tokens` is the layout, if they are tokens."""

    def __init__(self, module: torch.nn.Module, first: Batch, has_tokens: bool) -> None:
        self._module, self._first, self.call = module, first, Caller(module, first.fields, first.keyword)
        self.call.require_mask_is_taken()
        self._dtype, self._order = self.call.dtype, torch.contiguous_format
        self.tokens = Tokens(first.fields, None) if first.is_whole else None  # until no embedding turns out to get them
        found = self._first_pass()
        lookup = found.watcher.lookup if self.tokens and found.watcher.names else None
        self.table = lookup.table if lookup else None
        self.tokens = Tokens(first.fields, self._padding_id(lookup)) if lookup or has_tokens or first.fields else None
        found = self.run(self.few(3))
        self.is_squashed = found.is_squashed
        self.takes_whole_numbers = not self.tokens and (self._dtype is torch.int64 or found.watcher.casts_to_integers)
        has_convolutions = any(isinstance(part, torch.nn.Conv2d) for part in module.modules())
        if has_convolutions and len(first.shape) == 3 and not self.tokens and self.call.device.type == "cpu":
            self._try_channels_last(found.logits)

    def _first_pass(self) -> Pass:
        """Floats are tried before whole numbers, and arguments before a dict."""
        first, faults = self._first, list[Exception]()
        dtypes = [self.call.dtype] * (not first.fields) + [torch.int64] * first.is_whole
        for as_dict, dtype in itertools.product([False] + [True] * bool(first.fields or first.keyword), dtypes):
            self.call.takes_a_dict, self._dtype = as_dict, dtype
            try:
                return self.run(self.few(3))
            except InputError:
                raise
            except Exception as error:  # the user's own code may raise any kind
                faults.append(error)
        fault = faults[len(dtypes) - 1]
        raise InputError(
            f"the model does not run on inputs of the shape {first.shape} ({_cause(fault)}). "
            "Prepare the inputs as in training"
        ) from fault

    def _padding_id(self, lookup: Lookup | None) -> int | None:
        """As a Hugging Face config declares it, or else the embedding."""
        ids = [getattr(getattr(part, "config", None), "pad_token_id", None) for part in self._module.modules()]
        return next((own for own in (*ids, lookup and lookup.padding) if isinstance(own, int)), None)

    def run(
        self,
        batch: np.ndarray,
        wanted: Container[int] = (),
        replacements: Mapping[tuple[int, str], Replacement] | None = None,
        weights: Mapping[str, torch.Tensor] | None = None,
    ) -> Pass:
        """`batch` is in the model's layout."""
        lookup, mask, inputs = (
            None,
            None,
            self.call.tensor(batch[..., 0] if self.tokens else batch, self._dtype, self._order),
        )
        if self.tokens:
            embeddings = batch[..., len(TOKEN_FIELDS) :]
            lookup = Lookup(inputs.clone(), self.call.tensor(embeddings) if embeddings.size else None)
            mask = self.call.tensor(batch[..., 2].reshape(len(batch), -1, 1), torch.float32)
        watcher = Watcher(wanted, lookup, replacements, weights)
        if not self.tokens and inputs.is_floating_point():
            inputs = watcher.start(inputs)
        with watcher:
            returned = self.call(inputs, batch if self.tokens else None)
        output = watcher.beneath_squashing(returned)
        return Pass(as_logits(output, len(batch)), watcher, output, output is not returned, mask)

    def logits(self, batch: np.ndarray) -> torch.Tensor:
        """Unwatched where that is possible, which is faster."""
        if self.is_squashed or self.tokens:
            return self.run(batch).logits
        return as_logits(self.call(self.call.tensor(batch, self._dtype, self._order)), len(batch))

    def _try_channels_last(self, expected: torch.Tensor) -> None:
        """A CPU convolves faster with that order in memory. A module that calls `view` on an image cannot have it."""
        self._order = torch.channels_last
        with contextlib.suppress(RuntimeError):
            if torch.allclose(self.run(self.few(3)).logits, expected, 0, 1e-5 * float(expected.abs().max())):
                return
        self._order = torch.contiguous_format

    def few(self, count: int) -> np.ndarray:
        inputs = self._first.inputs[np.arange(count) % min(len(self._first.inputs), 3)]
        inputs = self.tokens.for_model(inputs) if self.tokens else inputs
        inputs[:1] = self.padded(inputs[:1])
        return inputs

    def padded(self, example: np.ndarray) -> np.ndarray:
        """With its last token masked. Hugging Face's attention leaves a step out for a batch without padding."""
        if MASK in self._first.fields and example.shape[1] > 1 and example[..., 2].all():
            example = example.copy()
            example[:, -1, 2] = 0
        return example

    @cached_property
    def survey(self) -> Survey:
        """It never fails, since many measures need no layers."""
        weights, guessed_bytes = named_weights(self._module), 100 * self.few(1).nbytes
        try:
            require_plain_weights(self._module)
            with self.with_gradients():
                expected = self.run(self.few(3)).logits.detach()
                three, two = (self.run(self.few(count), _EVERY_NUMBER, weights=weights) for count in (3, 2))
                if not torch.allclose(three.logits, expected, 0, 0.01 * float(expected.abs().max()), equal_nan=True):
                    raise Unsupported("this measure looks at hidden layers, and the model writes into a view of one")
                graph = LayerGraph(three.watcher, two.watcher, three.output)
        except Unsupported as reason:
            return Survey(reason, None, guessed_bytes)
        except RuntimeError as error:  # as from numpy() inside the forward, or a step that has no derivative
            cause = f"this measure follows the model's gradients, and it does not run with them ({_cause(error)})"
            return Survey(Unsupported(cause), None, guessed_bytes, runs_with_gradients=False)
        used = {name for node in graph.nodes for call in node.calls for own in call.constants for name in own.origins}
        lookup, size = three.watcher.lookup, sum(kept.value.nbytes for kept in three.watcher.kept.values()) // 3
        return Survey(graph, used | set(three.watcher.origins.get(lookup.table, ()) if lookup else ()), size)

    @contextlib.contextmanager
    def with_gradients(self) -> Iterator[None]:
        """cuDNN's recurrent layers have none in evaluation mode."""
        had_cudnn = torch.backends.cudnn.enabled
        is_recurrent = any(isinstance(part, torch.nn.RNNBase) for part in self._module.modules())
        try:
            torch.backends.cudnn.enabled = had_cudnn and not is_recurrent
            with torch.enable_grad():
                yield
        finally:
            torch.backends.cudnn.enabled = had_cudnn


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
