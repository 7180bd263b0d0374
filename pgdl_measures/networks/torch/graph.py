"""A module's layers, from two watched passes. A layer is a call that computes, such as a convolution or a sum."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from pgdl_measures.data.layouts import FIRST, LAST
from pgdl_measures.networks.base import Reading, Unsupported
from pgdl_measures.networks.folding import Piece, end_of_preprocessing, is_a_factor, is_a_part
from pgdl_measures.networks.layers import Layer, activations_by_hand, in_order
from pgdl_measures.networks.torch.kernels import (
    channel_axis,
    has_a_fixed_matrix,
    is_convolution,
    kernels_of,
    linear_piece,
    other_kernels_of,
    require_no_other_kernels,
    scaling_of,
)
from pgdl_measures.networks.torch.watching import IDLE, RESHAPING, Call, Watcher

_PERMUTING = ("permute", "transpose", "t", "T", "mT", "movedim", "moveaxis", "swapaxes", "swapdims")
_IDLE_ON_ONE_SHAPE = (*RESHAPING, "expand", "cat", "concat", "concatenate")
_KINDS = {"linear": "Dense", "conv1d": "Conv1D", "conv2d": "Conv2D", "batch_norm": "BatchNormalization", "add": "Add"}


@dataclass(eq=False)
class Node:
    """A tensor with a part for each example. Other tensors, and mere rearrangements, count with their next reader."""

    number: int
    name: str
    shape: tuple[int, ...]
    batch_axis: int
    parents: list["Node"] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # that led here from the parents
    call: Any = None  # the one among them that makes it a layer
    depth: int = 0
    channel_axis: int = -1
    axes: list[int] | None = None  # for each of its own, that of its call's output, if steps by hand have joined it

    def by_example(self, tensor: torch.Tensor, count: int) -> torch.Tensor:
        """[examples, places..., channels]"""
        if tensor.ndim == 1 or self.channel_axis % tensor.ndim == self.batch_axis:
            return tensor.movedim(self.batch_axis, 0).reshape(count, -1, 1)
        tensor = tensor.movedim((self.batch_axis, self.channel_axis), (0, -1))
        return tensor if len(tensor) == count else tensor.reshape(count, -1, tensor.shape[-1])


class _Reach(NamedTuple):
    """How any tensor stands to the nodes."""

    nodes: list[Node]
    calls: list[Call]
    axes: list[int] | None  # for each of its own, the node's, if it is one node's tensor rearranged


class LayerGraph:
    def __init__(self, three: Watcher, two: Watcher, logits: torch.Tensor, reached: set[int]) -> None:
        """The watchers have seen three examples and the first two of them. The rest is of the three."""
        if three.names != two.names:
            raise other_steps()
        self.names, self._reach = three.names, list[_Reach]()
        for number, name in enumerate(three.names):
            value, call = three.kept[number].value, three.calls.get(number)
            axis = _batch_axis(value, two.kept[number].value) if number in reached else None
            self._reach.append(self._reach_of(Node(number, name, tuple(value.shape), axis or 0), axis, call, value))
        last = self._reach[three.numbers[logits]]
        if len(last.nodes) != 1 or any(map(kernels_of, last.calls)):
            raise _hidden()
        self.nodes: list[Node] = in_order(last.nodes[0], _describe)
        calls = {call for node in self.nodes for call in node.calls}
        missed = [call for number, call in three.calls.items() if number in reached and call not in calls]
        if len(reached) < len(three.names) and any(map(kernels_of, missed)):
            raise _hidden()
        for node in self.nodes[1:]:  # a linear layer in two steps would count as two others
            if node.name == "sum" and node.parents[0].name == "mul":
                require_no_other_kernels(node.parents[0].call, node.shape[1:])
        self._gains: set[Call] = set()
        self._scalings = {call: self._scaling(node, call) for node in self.nodes for call in node.calls}
        self._join_steps_by_hand()
        self._join_activations()
        self.layers = self._layers()

    def _layers(self) -> list[Layer]:
        positions = {node: position for position, node in enumerate(self.nodes)}
        return [
            Layer(tuple(map(positions.__getitem__, node.parents)), self._has_kernels(node), _has_window(node))
            for node in self.nodes[1:]
        ]

    def _has_kernels(self, node: Node) -> bool:
        return any(kernels_of(call) or other_kernels_of(call) for call in node.calls if not self._scalings[call])

    def _reach_of(self, node: Node, batch_axis: int | None, call: Call | None, value: torch.Tensor) -> _Reach:
        if call is not None:
            sources = [self._reach[number] for number, _ in call.inputs]
            node.parents = list(dict.fromkeys(parent for source in sources for parent in source.nodes))
            node.calls = list(dict.fromkeys([*(earlier for source in sources for earlier in source.calls), call]))
            node.call, node.depth = call, 1 + max(parent.depth for parent in node.parents)
            given, axes = call.inputs[0][1], sources[0].axes
            if call.name in _PERMUTING:
                own = list(zip(given.shape, given.stride(), strict=True))
                moved = [
                    own.index(pair) if pair in own else 0 for pair in zip(value.shape, value.stride(), strict=True)
                ]
                return _Reach(node.parents, node.calls, axes and [axes[axis] for axis in moved])
            if call.name in IDLE or (call.name in _IDLE_ON_ONE_SHAPE and given.shape == value.shape):
                return _Reach(node.parents, node.calls, axes)
            is_pooled = len(node.parents) == 1 and any(word in node.parents[0].name for word in ("pool", "mean"))
            if batch_axis is None or (call.name in RESHAPING and is_pooled and given.shape[:2] == value.shape):
                return _Reach(node.parents, node.calls, None)
        return _Reach([node], [], list(range(value.ndim)))

    def _scaling(self, node: Node, call: Call) -> Piece | None:
        """The division of a sum is a mean, and a gain after a normalisation is a part of that, as in a layer norm."""
        source = self._reach[call.inputs[0][0]]
        before = source.nodes[0]
        if (piece := scaling_of(call, node.batch_axis, bool(before.call and kernels_of(before.call)))) is None:
            return None
        is_first = not any(kernels_of(own) for other in self.nodes if other.depth < node.depth for own in other.calls)
        if is_first and not (piece.is_batch_norm or any(own.tensor.requires_grad for own in call.constants)):
            piece = piece._replace(key=None)  # frozen, it is preprocessing
        is_normalised = "norm" in before.name and "batch" not in before.name
        is_normalised |= any(own.name in ("sqrt", "rsqrt", "std", "norm") for own in before.parents)
        is_normalised |= before.call in self._gains
        if not piece.is_batch_norm and (is_normalised or (before.name == "sum" and piece.key is None)):
            self._gains.add(call)
            return None
        axes = source.axes
        return piece._replace(read_axis=axes[piece.axis] - len(axes) if piece.axis and axes else None)

    def _join_steps_by_hand(self) -> None:
        readers = Counter(parent for node in self.nodes for parent in node.parents)
        for node in self.nodes[1:]:
            before = node.parents[0]
            axes = self._reach[node.call.inputs[0][0]].axes or list(range(len(before.shape)))
            if readers[before] == 1 and before.call and node.shape == tuple(before.shape[at] for at in axes):
                piece, axis = self._scalings[node.call], channel_axis(before.call) if kernels_of(before.call) else None
                if piece and axis and before.name in ("einsum", "tensordot"):  # whose channels only a bias shows
                    axis = piece.read_axis or axis
                if is_a_part(piece, self._scalings[before.call], axis):
                    node.name, node.call, node.parents = before.name, before.call, before.parents
                    node.calls = before.calls + node.calls
                    node.axes = [before.axes[at] for at in axes] if before.axes else axes
        self._reorder()

    def _join_activations(self) -> None:
        nodes, scalings = self.nodes, self._scalings
        groups = activations_by_hand(
            self._layers(), lambda at: _is_entrywise(nodes[at]), lambda at: is_a_factor(scalings[nodes[at].call])
        )
        for group in groups:
            last = nodes[group[-1]]
            last.parents, last.calls = nodes[group[0]].parents, [call for at in group for call in nodes[at].calls]
            scalings.update(dict.fromkeys(last.calls))
        if groups:  # ordering reads every weight
            self._reorder()

    def _reorder(self) -> None:
        for node in self.nodes[1:]:
            node.depth = 1 + max(parent.depth for parent in node.parents)
        self.nodes = in_order(self.nodes[-1], _describe)

    def settle_channels(self, in_the_input: int) -> None:
        """A tensor has its channels where its reader, else its layer, else the layer's input has them."""
        self.nodes[0].channel_axis = in_the_input
        for node in self.nodes[1:]:
            call, parent = node.call, node.parents[0]
            axes = self._reach[call.inputs[0][0]].axes
            if axes and len(axes) == len(node.shape) and parent.channel_axis % len(axes) in axes:
                node.channel_axis = axes.index(parent.channel_axis % len(axes))
            if axis := _channel_axis(call):
                node.channel_axis = node.axes.index(axis % len(node.axes)) if node.axes else axis
        for call in (call for node in self.nodes for call in node.calls if kernels_of(call)):
            source = self._reach[call.inputs[0][0]]
            if source.axes and source.nodes[0].number:
                source.nodes[0].channel_axis = source.axes[_channel_axis(call) or -1]

    def reading(self) -> Reading | None:
        for position, node in enumerate(self.nodes):
            for call in filter(kernels_of, node.calls):
                shape, axis = call.inputs[0][1].shape, _channel_axis(call) or -1
                earlier = [other.name for before in self.nodes[: position + 1] for other in before.calls]
                at = None if {*_PERMUTING, *RESHAPING} & set(earlier) else {1: FIRST, -1: LAST}.get(axis)
                return Reading(len(shape) - 2, shape[axis], is_convolution(call), at)
        return None

    def pieces(self) -> list[list[Piece | None]]:
        for call in (call for call, piece in self._scalings.items() if not piece):
            require_no_other_kernels(call)
        weighted = itertools.dropwhile(lambda node: not self._has_kernels(node), self.nodes)
        if fixed := [call.name for node in weighted for call in node.calls if has_a_fixed_matrix(call)]:
            raise Unsupported(
                f"this measure looks at linear layers, and the model has a fixed matrix in {fixed[0]}. Apply it with "
                "F.linear, and it counts as one"
            )
        return [
            [
                linear_piece(call, _flattened(node.parents[0])) if kernels_of(call) else self._scalings[call]
                for call in node.calls
                if call.name not in (*_PERMUTING, *IDLE, *_IDLE_ON_ONE_SHAPE) or call is node.call
            ]
            for node in self.nodes[1:]
        ]

    def last_of_preprocessing(self) -> Call | None:
        """The call that gives what the first weights get, unless they get the input."""
        fixed = {call for call, piece in self._scalings.items() if piece and piece.key is None}
        has_weights = [any(_has_weights(own) for own in node.calls if own not in fixed) for node in self.nodes[1:]]
        position = end_of_preprocessing(self.layers, has_weights, [node.name == "pad" for node in self.nodes[1:]])
        return self.nodes[position].calls[-1] if position else None


def other_steps() -> Unsupported:
    return Unsupported("this measure looks at hidden layers, and the model runs other layers for other examples")


def _hidden() -> Unsupported:
    return Unsupported(
        "this measure looks at hidden layers, and some of the model's run where PyTorch does not show them, as in "
        "TorchScript, or on a second embedding of the ids. Give the model as Python code, with one"
    )


def weights_in_use(watcher: Watcher, reached: set[int]) -> set[str]:
    calls = [call for number, call in watcher.calls.items() if number in reached]
    tables = watcher.origins.get(watcher.lookup.table, ()) if watcher.lookup else ()
    return {name for call in calls for own in call.constants for name in own.origins} | set(tables)


def with_gradient(watcher: Watcher, logits: torch.Tensor) -> set[int]:
    """The numbers of the tensors that the logits depend on, or all if the gradient does not reach the input."""
    if logits not in watcher.numbers or watcher.has_lost_track:
        raise _hidden()
    edges = {number: kept.edge for number, kept in watcher.kept.items() if kept.edge is not None}
    found = torch.autograd.grad(logits.sum(), list(edges.values()), allow_unused=True) if logits.requires_grad else ()
    numbers = {number for number, gradient in zip(edges, found, strict=False) if gradient is not None}
    return numbers if 0 in numbers else set(watcher.kept)


def _batch_axis(of_three: torch.Tensor, of_two: torch.Tensor) -> int | None:
    """The one axis that grows with the batch, if each example's entries lie together on it."""
    sizes = list(zip(of_three.shape, of_two.shape, strict=False))
    axes = [axis for axis, (three, two) in enumerate(sizes) if three != two]
    if len(axes) != 1 or 2 * sizes[axes[0]][0] != 3 * sizes[axes[0]][1]:
        return None
    if sizes[axes[0]][0] == 3:
        return axes[0]
    start = of_three.detach().narrow(axes[0], 0, sizes[axes[0]][1]).float().nan_to_num(0, 0, 0)
    difference = start - of_two.detach().float().nan_to_num(0, 0, 0)
    return axes[0] if difference.abs().max() <= 0.02 * start.abs().max() else None


def _channel_axis(call: Call) -> int | None:
    if is_convolution(call) or "pool" in call.name or call.name in ("batch_norm", "group_norm", "instance_norm"):
        return 1
    return channel_axis(call) if kernels_of(call) else None


def _has_window(node: Node) -> bool:
    is_global = node.name.startswith("adaptive") and set(node.shape[2:]) == {1}
    return is_convolution(node.call) or ("pool" in node.name and not is_global)


def _has_weights(call: Call) -> bool:
    return bool(kernels_of(call)) or any(own.origins for own in call.constants)


def _is_entrywise(node: Node) -> bool:
    keeps_its_shape = all(own.shape == node.shape for own in node.parents)
    return keeps_its_shape and not (_has_window(node) or any(map(_has_weights, node.calls)))


def _flattened(node: Node) -> tuple[int, ...]:
    while len(node.parents) == 1 and node.parents[0].shape == node.shape and not node.call.constants:
        node = node.parents[0]
    if len(node.shape) != 2 or node.name not in RESHAPING or any(call.name in _PERMUTING for call in node.calls):
        return ()
    before = node.parents[0]
    return before.shape[1:] if before.channel_axis == 1 and before.shape[0] == node.shape[0] else ()


def _describe(node: Node) -> tuple[Any, ...]:
    weights = [own.tensor for call in node.calls for own in call.constants if own.origins]
    checksum = weights[0].detach().cpu().double().sum().item() if weights else 0.0
    return -sum(tensor.numel() for tensor in weights), _KINDS.get(node.name, node.name), "", checksum
