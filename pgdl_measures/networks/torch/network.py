"""The `Network` of a PyTorch module, from its own forward, on its own device and in its own dtype."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import FIRST, LAST, Layout, Tokens
from pgdl_measures.data.readers.checks import finite
from pgdl_measures.data.readers.records import Batch
from pgdl_measures.networks.base import (
    GRADIENTS,
    MOMENTS,
    VALUES,
    Affine,
    Gradients,
    Network,
    Reading,
    Unsupported,
    require_linear,
    require_smooth,
)
from pgdl_measures.networks.layers import Layer
from pgdl_measures.networks.torch import kernels
from pgdl_measures.networks.torch.calling import evaluating, to_array, with_wrappers
from pgdl_measures.networks.torch.graph import LayerGraph, Node, other_steps
from pgdl_measures.networks.torch.passes import Pass, Passes
from pgdl_measures.networks.torch.watching import Replacement, Watcher
from pgdl_measures.networks.torch.weights import before_training, weights_of

BATCH_SIZE = 128
_PIECE_BYTES = 2**30  # of all the tensors in one pass, of which a part is alive at any time


def _in_use(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def guarded(self: Network, *arguments: Any, **keywords: Any) -> Any:
        with self.in_use():
            return method(self, *arguments, **keywords)

    return guarded


class TorchNetwork(Network):
    description = "this PyTorch module"

    def __init__(self, module: torch.nn.Module, first: Batch | None, has_tokens: bool = False) -> None:
        """`first` has a few examples as the data gives them. Only the weights can be read without it."""
        self._wrappers, self._has_data = with_wrappers(module), first is not None
        self._given, self._is_in_use = (first, has_tokens), False
        if first is not None:
            with self.in_use(), torch.no_grad():
                self._passes = Passes(self._wrappers[-1], first, has_tokens)
            self.layout, self.takes_whole_numbers = self._passes.tokens or Layout(), self._passes.takes_whole_numbers

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        before, self._is_in_use = self._is_in_use, True
        try:
            with contextlib.nullcontext() if before else evaluating(self._wrappers[0]):
                yield
        finally:
            self._is_in_use = before

    @_in_use
    @torch.no_grad()
    def logits(self, inputs: Any) -> np.ndarray:
        return finite(np.concatenate([to_array(self._passes.logits(x))[:count] for x, count in self._pieces(inputs)]))

    @property
    def layers(self) -> Sequence[Layer]:
        return self._graph.layers

    @property
    def reading(self) -> Reading | None:
        graph = self._passes.survey.graph
        return graph.reading() if isinstance(graph, LayerGraph) else None

    @_in_use
    @torch.no_grad()
    def activations(self, inputs: Any, positions: Sequence[int], pool: int = 1) -> np.ndarray:
        nodes, parts = self._nodes(positions), []
        for piece, count in self._pieces(inputs):
            found, features = self._inside(piece, nodes), []
            for node in nodes:
                value = _masked(node.by_example(found.watcher.kept[node.number].value, len(piece)), found.mask)
                if value.ndim == 4 and pool > 1:
                    value = F.max_pool2d(value.movedim(-1, 1), [min(pool, side) for side in value.shape[1:3]])
                features.append(value.flatten(1))
            parts.append(to_array(torch.cat(features, 1))[:count])
        return np.concatenate(parts)

    def gradient_statistics(
        self, inputs: Any, labels: np.ndarray, positions: Sequence[int], batch_size: int, keep: str = ""
    ) -> Iterator[Gradients]:
        nodes = self._nodes(positions)
        for start in range(0, len(labels), batch_size):
            parts, own = [], labels[start : start + batch_size]
            for piece, count in self._pieces(inputs[start : start + batch_size]):
                parts.append(
                    [part[:count] for part in self._gradients(piece, np.resize(own[:count], len(piece)), nodes, keep)]
                )
                own = own[count:]
            logits, energies, *kept = map(np.concatenate, zip(*parts, strict=True))
            yield Gradients(logits, energies, *([] if keep == MOMENTS else [None, None]), *kept)

    @_in_use
    def _gradients(self, piece: np.ndarray, labels: np.ndarray, nodes: Sequence[Node], keep: str) -> list[np.ndarray]:
        with self._passes.with_gradients():
            found = self._inside(piece, nodes)
            is_true = F.one_hot(self._passes.call.tensor(labels, torch.int64), found.logits.shape[1]).bool()
            margins = found.logits[is_true] - found.logits.masked_fill(is_true, -torch.inf).amax(1)
            gradients = _gradients_at(nodes, margins.sum(), found.watcher)
        parts = []
        for node, gradient in zip(nodes, gradients, strict=True):
            value, gradient = (
                node.by_example(x.detach().float(), len(piece))
                for x in (found.watcher.kept[node.number].value, gradient)
            )
            mask = found.mask if _has_tokens(value, found.mask) else None
            value, gradient = (_masked(x, mask).reshape(len(piece), -1, x.shape[-1]) for x in (value, gradient))
            whole = {VALUES: [value.flatten(1)], GRADIENTS: [gradient.flatten(1)]}
            kept = _moments(value, mask) if keep == MOMENTS else whole.get(keep, [])
            parts.append([gradient.square().sum(1), *kept])
        return [to_array(found.logits), *(to_array(torch.cat(part, 1)) for part in zip(*parts, strict=True))]

    @_in_use
    def jacobian_squares(self, inputs: Any, batch_size: int) -> float:
        nodes, total = self._nodes(range(len(self.layers))), 0.0
        for piece, count in self._pieces(inputs):
            with self._passes.with_gradients():
                found = self._inside(piece, nodes)
                # One backward pass gives a class's row of every layer's Jacobian.
                for row in found.logits[:count].sum(0):
                    gradients = _gradients_at(nodes, row, found.watcher, again=True)
                    squares = sum(torch.linalg.vector_norm(own.float()) ** 2 / own.numel() for own in gradients)
                    total += float(squares) * len(piece) / (len(nodes) * found.logits.shape[1])
        return total

    @_in_use
    @torch.no_grad()
    def weights(self, trainable_only: bool = False, initial: bool = False) -> list[np.ndarray]:
        if not self._has_data:
            return weights_of(self._wrappers, None, trainable_only, initial, lambda: None)
        return weights_of(self._wrappers, self._passes.survey.used, trainable_only, initial, self._run_once)

    @_in_use
    def affine_maps(self, fold: bool = True, initial: bool = False) -> list[Affine]:
        maps = kernels.affine_maps(self._graph.uses(), fold)
        require_linear([affine for affine in maps if affine.layer is not None])
        if not initial:
            return maps

        def read() -> list[Affine]:
            untrained = TorchNetwork(self._wrappers[0], *self._given)
            untrained.layout = self.layout
            return untrained.affine_maps(fold)

        return before_training(self._wrappers, read, self._run_once)

    @torch.no_grad()
    def _run_once(self) -> None:
        self._passes.run(self._passes.few(2))

    def other_weights(self) -> contextlib.AbstractContextManager[Callable[[Sequence[Affine], Any], np.ndarray]]:
        @self.in_use()
        @torch.no_grad()
        def logits_with(maps: Sequence[Affine], inputs: Any) -> np.ndarray:
            others = kernels.replacements(maps)
            return np.concatenate(
                [to_array(self._inside(x, replacements=others).logits)[:n] for x, n in self._pieces(inputs)]
            )

        return contextlib.nullcontext(logits_with)

    def embed(self, ids: np.ndarray) -> np.ndarray:
        if self._passes.table is None:
            raise self.lacking("token embeddings")
        return to_array(F.embedding(self._passes.call.tensor(ids, torch.int64), self._passes.table.detach()))

    def _inside(
        self, piece: np.ndarray, nodes: Sequence[Node] = (), replacements: Mapping[Any, Replacement] | None = None
    ) -> Pass:
        """Steps are known by their numbers, so this pass must take those that the survey saw."""
        found = self._passes.run(piece, {node.number for node in nodes}, replacements)
        if (replacements or any(node.number for node in nodes)) and found.watcher.names != self._graph.names:
            raise other_steps()
        return found

    def _pieces(self, inputs: Any) -> Iterator[tuple[np.ndarray, int]]:
        """In the model's layout, and how many examples each has. One more may follow those."""
        size = min(max(_PIECE_BYTES // self._passes.survey.bytes_per_example, 2), BATCH_SIZE)
        for start in range(0, len(inputs), size):
            piece = self.layout.for_model(np.asarray(inputs[start : start + size]))
            # `squeeze` would drop the axis of one example alone.
            needs_more = len(piece) == 1 or (isinstance(self.layout, Tokens) and piece[..., 2].all())
            yield np.concatenate([piece, self._passes.padded(piece[:1])]) if needs_more else piece, len(piece)

    @property
    @_in_use
    def _graph(self) -> LayerGraph:
        if not self._has_data:
            raise InputError("it needs the training data too, since a PyTorch module shows its layers only as it runs")
        if isinstance(graph := self._passes.survey.graph, Unsupported):
            raise graph
        graph.settle_channels(1 if self.layout.channels == FIRST else -1)
        return graph

    @_in_use
    def _nodes(self, positions: Sequence[int]) -> list[Node]:
        """The input needs no graph."""
        require_smooth(self)
        if isinstance(self.layout, Tokens) and self._passes.table is None:
            raise self.lacking("token embeddings")
        start = Node(0, "input", (), 0, channel_axis={FIRST: 1, LAST: -1}.get(self.layout.channels, 0))
        nodes = self._graph.nodes if any(positions) or not self._passes.survey.runs_with_gradients else []
        return [nodes[position] if position else start for position in positions]


def _gradients_at(nodes: Sequence[Node], total: torch.Tensor, watcher: Watcher, again: bool = False) -> Any:
    edges = [watcher.kept[node.number].edge for node in nodes]
    is_connected = total.requires_grad and all(edge is not None for edge in edges)
    found = torch.autograd.grad(total, edges, retain_graph=again, allow_unused=True) if is_connected else [None]
    if any(gradient is None for gradient in found):
        raise Unsupported("this measure needs gradients, and the model stops them on the way, as detach() does")
    return found


def _has_tokens(value: torch.Tensor, mask: torch.Tensor | None) -> bool:
    return mask is not None and value.ndim == 3 and value.shape[1] == mask.shape[1]


def _masked(value: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    return value.masked_fill(mask == 0, 0) if _has_tokens(value, mask) else value


def _moments(value: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
    """Over the places. `value` is 0 at padding."""
    places = value.shape[1] if mask is None else mask.sum(1).clamp(min=1)
    means = value.sum(1) / places
    return [means, _masked(value - means[:, None], mask).square().sum(1) / places]
