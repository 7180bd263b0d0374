"""The seam's answers for a PyTorch module, from its own forward, on its own device and in its own dtype."""

import contextlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from pgdl.models.pytorch import kernels
from pgdl.models.pytorch.calling import Caller, as_logits, evaluating, to_array, with_wrappers
from pgdl.models.pytorch.graph import Graph, Node, other_steps
from pgdl.models.pytorch.watching import Lookup, Replacement, Watcher
from pgdl.models.pytorch.weights import named_weights, require_plain_weights, weights_of
from pgdl.models.records import Batch
from pgdl_ingestion.files import InputError
from pgdl_measures.layers import Layer
from pgdl_measures.layouts import FIRST, LAST, MASK, TOKEN_FIELDS, Tokens
from pgdl_measures.seam import (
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

BATCH_SIZE = 128
_PIECE_BYTES = 2**30  # of all the tensors in one pass, of which a part is alive at any time
_EVERY_NUMBER = range(2**62)


class _Pass(NamedTuple):
    logits: torch.Tensor
    watcher: Watcher
    output: torch.Tensor  # the logits, as the model made them
    is_squashed: bool
    mask: torch.Tensor | None  # [examples, tokens, 1]


class _Survey(NamedTuple):
    """What a watched pass of a few examples shows."""

    graph: Graph | Unsupported
    used: set[str] | None  # the names of the weights, if all steps were seen
    bytes_per_example: int


class TorchNetwork(Network):
    description = "this PyTorch module"

    def __init__(self, module: torch.nn.Module, first: Batch | None, has_tokens: bool = False) -> None:
        """`first` has a few examples as the data gives them. Only the weights can be read without it."""
        self._wrappers, self._first = with_wrappers(module), first
        self._call = Caller(self._wrappers[-1], first.fields if first else (), first.keyword if first else "")
        self._input_dtype, self._is_squashed = self._call.dtype, False
        self._lookup: Lookup | None = None
        if first is not None:
            self._call.require_mask_is_taken()
            with self.in_use(), torch.no_grad():
                self._learn_how_to_call(first, has_tokens or bool(first.fields))

    def _learn_how_to_call(self, first: Batch, has_tokens: bool) -> None:
        """Floats are tried before whole numbers, and arguments before a dict."""
        dtypes = [self._call.dtype] * (not first.fields) + [torch.int64] * first.is_whole
        errors: list[Exception] = []
        for as_dict, dtype in (
            (as_dict, dtype) for as_dict in {False, bool(first.fields or first.keyword)} for dtype in dtypes
        ):
            self._call.takes_a_dict, self._input_dtype = as_dict, dtype
            self.layout = Tokens(first.fields, None) if first.is_whole else self.layout
            try:
                found = self._pass(self._few(3))
            except InputError:
                raise
            except Exception as error:  # the user's own code may raise any kind
                errors.append(error)
                continue
            self._lookup = found.watcher.lookup if found.watcher.names else None
            if self._lookup or has_tokens:
                self.layout = Tokens(first.fields, self._padding_id())
            else:
                self.layout, self.takes_whole_numbers = Network.layout, dtype is torch.int64
            self._is_squashed = self._pass(self._few(3)).is_squashed
            return
        fault = errors[len(dtypes) - 1]
        cause = f"{type(fault).__name__}: {' '.join(str(fault).split())[:200]}"
        raise InputError(f"the model does not run on inputs of the shape {first.shape} ({cause})") from fault

    def _padding_id(self) -> int | None:
        """As a Hugging Face config declares it, or else the embedding."""
        ids = [getattr(getattr(part, "config", None), "pad_token_id", None) for part in self._wrappers[-1].modules()]
        return next((own for own in (*ids, self._lookup and self._lookup.padding) if isinstance(own, int)), None)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return evaluating(self._wrappers[0])

    @torch.no_grad()
    def logits(self, inputs: Any) -> np.ndarray:
        watch = self._is_squashed or isinstance(self.layout, Tokens)
        return np.concatenate([to_array(self._pass(x, watch=watch).logits)[:n] for x, n in self._pieces(inputs)])

    @property
    def layers(self) -> Sequence[Layer]:
        return self._graph.layers

    @property
    def reading(self) -> Reading | None:
        graph = self._survey.graph
        return graph.reading() if isinstance(graph, Graph) else None

    @torch.no_grad()
    def activations(self, inputs: Any, positions: Sequence[int], pool: int = 1) -> np.ndarray:
        nodes, parts = self._nodes(positions), []
        for piece, count in self._pieces(inputs):
            found, features = self._pass(piece, {node.number for node in nodes}), []
            for node in nodes:
                value = _masked(node.by_example(found.watcher.kept[node.number].value, len(piece)), found.mask)
                if value.ndim == 4 and pool > 1:
                    value = F.max_pool2d(value.movedim(-1, 1), [min(pool, side) for side in value.shape[1:3]])
                features.append(value.flatten(1))
            parts.append(to_array(torch.cat(features, 1))[:count])
        return np.concatenate(parts)

    def gradients(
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
            yield Gradients(logits, energies, *([None, None] if keep == VALUES else []), *kept)

    def _gradients(self, piece: np.ndarray, labels: np.ndarray, nodes: Sequence[Node], keep: str) -> list[np.ndarray]:
        with self._with_gradients():
            found = self._pass(piece, {node.number for node in nodes})
            is_true = F.one_hot(self._call.tensor(labels, torch.int64), found.logits.shape[1]).bool()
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
            kept = [value.flatten(1)] if keep == VALUES else _moments(value, mask) if keep == MOMENTS else []
            parts.append([gradient.square().sum(1), *kept])
        return [to_array(found.logits), *(to_array(torch.cat(part, 1)) for part in zip(*parts, strict=True))]

    def jacobian_squares(self, inputs: Any, batch_size: int) -> float:
        nodes, total = self._nodes(range(len(self.layers))), 0.0
        for piece, count in self._pieces(inputs):
            with self._with_gradients():
                found = self._pass(piece, {node.number for node in nodes})
                # One backward pass gives a class's row of every layer's Jacobian.
                for row in found.logits[:count].sum(0):
                    gradients = _gradients_at(nodes, row, found.watcher, again=True)
                    squares = sum(torch.linalg.vector_norm(own.float()) ** 2 / own.numel() for own in gradients)
                    total += float(squares) * len(piece) / (len(nodes) * found.logits.shape[1])
        return total

    @torch.no_grad()
    def weights(self, trainable_only: bool = False, initial: bool = False) -> list[np.ndarray]:
        used = self._survey.used if self._first else None
        return weights_of(
            self._wrappers, used, trainable_only, initial, lambda: self._first and self._pass(self._few(2))
        )

    def affine_maps(self) -> list[Affine]:
        maps = kernels.affine_maps(self._graph.uses())
        require_linear([affine for affine in maps if affine.layer is not None])
        return maps

    def other_weights(self) -> contextlib.AbstractContextManager[Callable[[Sequence[Affine], Any], np.ndarray]]:
        @torch.no_grad()
        def logits_with(maps: Sequence[Affine], inputs: Any) -> np.ndarray:
            others = kernels.replacements(maps)
            return np.concatenate(
                [to_array(self._pass(x, replacements=others).logits)[:n] for x, n in self._pieces(inputs)]
            )

        return contextlib.nullcontext(logits_with)

    def embed(self, ids: np.ndarray) -> np.ndarray:
        if self._lookup is None:
            raise self.lacking("token embeddings")
        return to_array(F.embedding(self._call.tensor(ids, torch.int64), self._lookup.table.detach()))

    def _pass(
        self,
        batch: np.ndarray,
        wanted: Container[int] = (),
        replacements: Mapping[tuple[int, str], Replacement] | None = None,
        watch: bool = True,
        weights: Mapping[str, torch.Tensor] | None = None,
    ) -> _Pass:
        """`batch` is in the model's layout."""
        tokens, lookup, mask = batch if isinstance(self.layout, Tokens) else None, None, None
        inputs = self._call.tensor(batch if tokens is None else batch[..., 0], self._input_dtype)
        if tokens is not None:
            embeddings = tokens[..., len(TOKEN_FIELDS) :]
            lookup = Lookup(inputs.clone(), self._call.tensor(embeddings) if embeddings.size else None)
            mask = self._call.tensor(tokens[..., 2].reshape(len(batch), -1, 1), torch.float32)
        watcher = Watcher(wanted, lookup, replacements, weights)
        if watch and tokens is None and inputs.is_floating_point():
            inputs = watcher.start(inputs)
        with watcher if watch else contextlib.nullcontext():
            returned = self._call(inputs, tokens)
        output = watcher.beneath_squashing(returned)
        if (replacements or (wanted and wanted != {0} and weights is None)) and watcher.names != self._graph.names:
            raise other_steps()
        return _Pass(as_logits(output, len(batch)), watcher, output, output is not returned, mask)

    def _few(self, count: int) -> np.ndarray:
        assert self._first is not None
        inputs = self._first.inputs[np.arange(count) % min(len(self._first.inputs), 3)]
        inputs = Tokens.for_model(self.layout, inputs) if isinstance(self.layout, Tokens) else inputs
        inputs[:1] = self._padded(inputs[:1])
        return inputs

    def _padded(self, example: np.ndarray) -> np.ndarray:
        """With its last token masked. Hugging Face's attention leaves a step out for a batch without padding."""
        if self._first and MASK in self._first.fields and example.shape[1] > 1 and example[..., 2].all():
            example = example.copy()
            example[:, -1, 2] = 0
        return example

    def _pieces(self, inputs: Any) -> Iterator[tuple[np.ndarray, int]]:
        """In the model's layout, and how many examples each has. One more may follow those."""
        size = min(max(_PIECE_BYTES // self._survey.bytes_per_example, 2), BATCH_SIZE)
        for start in range(0, len(inputs), size):
            piece = self.layout.for_model(np.asarray(inputs[start : start + size]))
            # `squeeze` would drop the axis of one example alone.
            needs_more = len(piece) == 1 or (isinstance(self.layout, Tokens) and piece[..., 2].all())
            yield np.concatenate([piece, self._padded(piece[:1])]) if needs_more else piece, len(piece)

    @cached_property
    def _survey(self) -> _Survey:
        weights = named_weights(self._wrappers[-1])
        with self._with_gradients():
            expected = self._pass(self._few(3)).logits.detach()
            three, two = (self._pass(self._few(count), _EVERY_NUMBER, weights=weights) for count in (3, 2))
            size = sum(kept.value.nbytes for kept in three.watcher.kept.values()) // 3
            try:
                require_plain_weights(self._wrappers[-1])
                if not torch.allclose(three.logits, expected, 0, 0.01 * float(expected.abs().max()), equal_nan=True):
                    raise Unsupported("this measure looks at hidden layers, and the model writes into a view of one")
                graph = Graph(three.watcher, two.watcher, three.output)
            except Unsupported as reason:
                return _Survey(reason, None, max(size, 100 * self._few(1).nbytes))
        used = {name for node in graph.nodes for call in node.calls for own in call.constants for name in own.origins}
        lookup = three.watcher.lookup
        return _Survey(graph, used | set(three.watcher.origins.get(lookup.table, ()) if lookup else ()), size)

    @property
    def _graph(self) -> Graph:
        if self._first is None:
            raise InputError("it needs the training data too, since a PyTorch module shows its layers only as it runs")
        if isinstance(graph := self._survey.graph, Unsupported):
            raise graph
        graph.settle_channels(1 if self.layout.channels == FIRST else -1)
        return graph

    def _nodes(self, positions: Sequence[int]) -> list[Node]:
        """The input needs no graph."""
        require_smooth(self)
        if isinstance(self.layout, Tokens) and self._lookup is None:
            raise self.lacking("token embeddings")
        start = Node(0, "input", (), 0, channel_axis={FIRST: 1, LAST: -1}.get(self.layout.channels, 0))
        nodes = self._graph.nodes if any(positions) else []
        return [nodes[position] if position else start for position in positions]

    @contextlib.contextmanager
    def _with_gradients(self) -> Iterator[None]:
        """cuDNN's recurrent layers have none in evaluation mode."""
        had_cudnn = torch.backends.cudnn.enabled
        is_recurrent = any(isinstance(part, torch.nn.RNNBase) for part in self._wrappers[-1].modules())
        try:
            torch.backends.cudnn.enabled = had_cudnn and not is_recurrent
            with torch.enable_grad():
                yield
        finally:
            torch.backends.cudnn.enabled = had_cudnn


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
