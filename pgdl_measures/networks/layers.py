"""A network's graph, whatever its framework. Position 0 is the input, and position i + 1 the output of layer i."""

from __future__ import annotations

import hashlib
from typing import Any, Callable, NamedTuple, Sequence


class Layer(NamedTuple):
    """A layer is linear if it multiplies its input by kernels: dense, any convolution, attention, or recurrent."""

    sources: tuple[int, ...]
    is_linear: bool
    has_window: bool = False  # a convolution, or a pooling that is not global


def noisy_positions(layers: Sequence[Layer]) -> list[int]:
    """Each linear layer's input, once. The model's input stands for those that no other linear layer comes before."""
    positions = {0}
    learnt: set[int] = set()
    for index, layer in enumerate(layers):
        if layer.is_linear:
            positions |= learnt & set(layer.sources)
        if layer.is_linear or learnt & set(layer.sources):
            learnt.add(index + 1)
    return sorted(positions)


def next_bottleneck(layers: Sequence[Layer], position: int) -> int:
    """The first position from this one on that no branch bypasses, so that the logits are a function of it alone."""
    for index, layer in enumerate(layers):
        if min(layer.sources) < position <= index:
            position = index + 1
    return position


def activations_by_hand(
    layers: Sequence[Layer], is_entrywise: Callable[[int], bool], is_a_factor: Callable[[int], bool]
) -> list[list[int]]:
    """The positions of steps that branch from one tensor and meet again with no weights, as in x * relu6(x + 3) / 6."""
    readers: dict[int, set[int]] = {}
    for position, layer in enumerate(layers, 1):
        for source in layer.sources:
            readers.setdefault(source, set()).add(position)
    found: dict[int, set[int]] = {}  # by the last
    for last, layer in enumerate(layers, 1):
        members, starts = {last}, set(layer.sources)
        if len(starts) == 1 and readers[min(starts)] == {last} and min(starts) in found and is_a_factor(last):
            found[last] = found.pop(min(starts)) | members
        while len(starts) > 1 and is_entrywise(max(starts)):
            latest = max(starts)
            members, starts = members | {latest}, starts - {latest} | set(layers[latest - 1].sources)
        inner = members - {last}
        if inner and len(starts) == 1 and is_entrywise(last) and all(readers[own] <= members for own in inner):
            found = {end: own for end, own in {**found, last: members}.items() if end not in inner}
    return [sorted(own) for own in found.values()]


def in_order(output: Any, describe: Callable[[Any], tuple[Any, ...]]) -> list[Any]:
    """The nodes that lead to `output`, by their `parents` and `depth`, so that names and nesting do not matter.

    They go by distance from the input, then by what they are, then by what they are joined to. A description starts
    with minus the number of weights, so that a block's main path comes before its shortcut, and ends with their sum.
    """
    nodes = [output]
    children: dict[Any, list[Any]] = {output: []}
    for node in nodes:
        for parent in node.parents:
            if parent not in children:
                nodes.append(parent)
            children.setdefault(parent, []).append(node)
    nodes.sort(key=lambda node: node.depth)
    if len(nodes) == output.depth + 1:
        return nodes
    described = {node: describe(node) for node in nodes}
    # The weights come last, so that models of one architecture get one order wherever its shape can decide.
    keys: list[dict[Any, Any]] = []
    for own in ({node: described[node][:-1] for node in nodes}, described):
        above = _signatures(nodes, own, lambda node: node.parents)
        keys += [own, above, _signatures(nodes[::-1], own, children.__getitem__)]
    return sorted(nodes, key=lambda node: (node.depth, [key[node] for key in keys]))


def _signatures(nodes: list[Any], own: dict[Any, Any], neighbours: Callable[[Any], list[Any]]) -> dict[Any, str]:
    found: dict[Any, str] = {}
    for node in nodes:
        found[node] = hashlib.sha256(repr((own[node], sorted(found[x] for x in neighbours(node)))).encode()).hexdigest()
    return found
