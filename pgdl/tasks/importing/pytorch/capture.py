"""Captures a module with torch.export, and runs the captured graph once to describe it."""

import contextlib
import io
import itertools
import operator
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from pgdl.tasks.importing.description import INPUT, Description
from pgdl.tasks.importing.pytorch.operations import ACTIVATIONS, DROPOUTS, IDLE, OPERATIONS, sliced
from pgdl.tasks.importing.pytorch.tensors import Axes, Constant, Tensor, Untranslatable, Writer
from pgdl_ingestion.files import InputError

_SQUASHING = ("softmax", "log_softmax", "sigmoid")
_SPLITS = ("chunk", "split", "split_with_sizes")


def capture(module: torch.nn.Module, batch: torch.Tensor) -> torch.fx.GraphModule:
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            return torch.export.export(module, (batch,), strict=False).module()
    except Exception as error:  # it raises many kinds
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0][:200]}"
        raise InputError(f"torch.export cannot capture it ({cause}). Its forward must not branch on values") from error


def only_output(outputs: Any) -> Any:
    """Of a tensor or a graph's node, however it is nested."""
    leaves: list[Any] = []
    torch.fx.node.map_aggregate(dict(outputs) if isinstance(outputs, Mapping) else outputs, leaves.append)
    if len(leaves := [leaf for leaf in leaves if leaf is not None]) != 1:
        raise InputError(
            f"the model has {len(leaves)} outputs, and a measure needs one: the logits. "
            "Wrap it in a model that returns only those"
        )
    return leaves[0]


class Translator(torch.fx.Interpreter):
    """Real values give every shape, and fold whatever does not depend on the input into constants."""

    def __init__(
        self, graph: torch.fx.GraphModule, axes: Axes, weights: Mapping[str, torch.Tensor] | None = None
    ) -> None:
        super().__init__(graph, garbage_collect_values=False)
        self.extra_traceback = False
        self._axes, self._weights = axes, weights or {}
        self._tensors: dict[torch.fx.Node, Any] = {}
        self._learnt: set[torch.fx.Node] = set()

    def describe(self, batch: torch.Tensor) -> tuple[Description, torch.Tensor]:
        """The description, and the logits: what enters a final softmax or sigmoid, which it leaves out."""
        self._writer = Writer(Description([batch.shape[axis] for axis in self._axes]))
        self.result = self.run(batch.clone(), enable_io_processing=False)
        node = last = only_output(self.graph.find_nodes(op="output")[0].args)
        while (
            _name(node) in (*_SQUASHING, *IDLE, "squeeze", "view", "reshape", "flatten")
            or _name(node)[1:] in _SQUASHING
        ):
            last = node.args[0] if _name(node).lstrip("_") in _SQUASHING else last
            node = node.args[0]
        if not isinstance(logits := self._tensors.get(last), Tensor):
            raise InputError("the model's output does not depend on its input")
        return self._writer.description.up_to(logits.layer, flat=len(logits.axes) == 1), self.env[last]

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self._weights[target] if target in self._weights else super().get_attr(target, args, kwargs)

    def run_node(self, node: torch.fx.Node) -> Any:
        value = super().run_node(node)
        first = value[0] if isinstance(value, tuple | list) and value else value
        if node.op == "placeholder":
            self._tensors[node] = Tensor(INPUT, tuple(value.shape), self._axes)
        elif node.op == "get_attr":
            self._learnt |= {node} if isinstance(super().get_attr(node.target, (), {}), torch.nn.Parameter) else set()
        elif not any(source in self._tensors for source in node.all_input_nodes):
            self._learnt |= {node} if self._learnt.intersection(node.all_input_nodes) else set()
        elif node.op == "call_function" and isinstance(first, torch.Tensor) and node.users:
            known = set(self._writer.description.arrays)
            self._tensors[node] = self._translate(node, first)
            for layer in set(self._writer.description.arrays) - known:
                self._writer.description.origins[layer] = self._origin(node)
        return value

    def _origin(self, node: torch.fx.Node) -> Any:
        """Equal for two calls of one module, if their inputs' features stand in the same order."""
        inputs = [self._tensors[source] for source in node.all_input_nodes if source in self._tensors]
        constants = [s.target if s.op == "get_attr" else s.name for s in node.all_input_nodes if s not in self._tensors]
        return _name(node), constants, [x.layer for x in inputs if x.feature_order is not None]

    def _translate(self, node: torch.fx.Node, value: torch.Tensor) -> Any:
        try:
            if node.target is operator.getitem:
                return replace(self._item(*node.args), shape=tuple(value.shape))
            if _name(node) in _SPLITS:
                return None
            if _name(node) not in OPERATIONS or not value.is_floating_point():
                raise Untranslatable
            tensor = OPERATIONS[_name(node)](self._writer, self._arguments(node), tuple(value.shape))
            return (
                tensor
                if _name(node).startswith("expand") and _feeds_only_arithmetic(node)
                else replace(tensor, shape=tuple(value.shape))
            )
        except (Untranslatable, AttributeError, KeyError) as error:
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            detail = f" {error}" if isinstance(error, Untranslatable) and str(error) else ""
            raise InputError(
                f"pgdl cannot translate {node.target}{f' in {paths[-1]}' if paths else ''}{detail}"
            ) from None

    def _item(self, source: torch.fx.Node, index: int) -> Tensor:
        if _name(source) in _SPLITS:
            arguments = self._arguments(source)
            starts = [0, *itertools.accumulate(part.shape[arguments["dim"]] for part in self.env[source])]
            return sliced(self._writer, arguments["self"], arguments["dim"], slice(*starts[index : index + 2]))
        if index:  # as in a normalisation's statistics
            raise Untranslatable(f"of {source.target}'s further results")
        return self._tensors[source]

    def _arguments(self, node: torch.fx.Node) -> dict[str, Any]:
        def translated(source: torch.fx.Node) -> Any:
            if source in self._tensors or not isinstance(value := self.env[source], torch.Tensor):
                return self._tensors.get(source, self.env[source])
            return Constant(value.detach().cpu().float().numpy().copy(), source in self._learnt)

        schema = node.target._schema.arguments
        given = {argument.name: argument.default_value for argument in schema}
        given |= {argument.name: value for argument, value in zip(schema, node.args, strict=False)} | dict(node.kwargs)
        return {
            **torch.fx.node.map_arg(given, translated),
            "is_only_reader": len(_readers(node.all_input_nodes[0])) == 1 and "pool" in _name(node.all_input_nodes[0]),
            "feeds_only_linear": _feeds_only_linear(node),
            "feeds_only_arithmetic": _feeds_only_arithmetic(node),
        }


def _name(node: torch.fx.Node) -> str:
    """Such as relu, for aten.relu_.default. An operation in place hands on its result like any other."""
    return node.target._schema.name.removeprefix("aten::").removesuffix("_") if hasattr(node.target, "_schema") else ""


def _readers(node: torch.fx.Node) -> list[torch.fx.Node]:
    return [user for user in node.users if not _name(user).startswith(("sym_", "_assert"))]


def _feeds_only_linear(node: torch.fx.Node) -> bool:
    passing = (*DROPOUTS, *IDLE, *ACTIVATIONS)
    return all(
        _name(user) in ("linear", "addmm") or (_name(user) in passing and _feeds_only_linear(user))
        for user in _readers(node)
    )


def _feeds_only_arithmetic(node: torch.fx.Node) -> bool:
    return all(_name(user) in ("add", "mul", "sub") for user in _readers(node))
