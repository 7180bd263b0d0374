"""A PyTorch model as a description, with the logits that a translation must reproduce."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from pgdl.tasks.importing.description import Checkpoint, require_same_logits
from pgdl.tasks.importing.pytorch.capture import Translator, capture, only_output
from pgdl.tasks.importing.pytorch.tensors import channels_last, in_order
from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.kinds import COLOUR_CHANNELS
from pgdl_measures.networks.torch.evaluating import evaluating, first_weight, with_wrappers


def is_channels_first(shape: tuple[int, ...]) -> bool:
    """Of one example, as a PyTorch model takes it. A few take images as Keras does, and move the channels inside."""
    return len(shape) > 1 and not (len(shape) == 3 and shape[-1] in COLOUR_CHANNELS and shape[0] > max(COLOUR_CHANNELS))


def translate(
    model: Any, inputs: np.ndarray, channels_first: bool, initial: Mapping[str, torch.Tensor] | None = None
) -> Checkpoint:
    """`model` is a module or an exported program, and is left as it was. `inputs` have their channels last."""
    inputs = np.moveaxis(inputs, -1, 1) if channels_first else inputs
    is_exported = isinstance(model, torch.export.ExportedProgram)
    module = model.module() if is_exported else with_wrappers(model)[-1]
    size = (is_exported and _fixed_batch_size(model)) or max(len(inputs), 2)
    padded = np.resize(inputs, (-(-len(inputs) // size) * size, *inputs.shape[1:]))
    axes = (channels_last if channels_first else in_order)(inputs.ndim)
    with evaluating(module), torch.no_grad():
        batches = torch.tensor(np.ascontiguousarray(padded)).to(first_weight(module)).split(size)
        outputs = _run(module, batches[0])
        graph = module if is_exported else capture(module, batches[0])
        translator = Translator(graph, axes)
        description, logits = translator.describe(batches[0])
        tolerance = 1e-3 if logits.dtype in (torch.float32, torch.float64) else 0.1
        if torch.isfinite(outputs).all():
            require_same_logits(_rows(only_output(translator.result)), _rows(outputs), tolerance)
        rows = np.concatenate(
            [_rows(logits), *(_rows(Translator(graph, axes).describe(batch)[1]) for batch in batches[1:])]
        )
        initial_weights = None
        if initial is not None:
            if {name: value.shape for name, value in initial.items()} != {
                name: value.shape for name, value in module.state_dict().items()
            }:
                raise InputError("its initial weights are not a state dict of the same architecture")
            moved = {name: initial[name].to(value) for name, value in module.state_dict().items()}
            initial_weights = Translator(graph, axes, moved).describe(batches[0])[0].weights
    rows = rows[: len(inputs)]
    return Checkpoint(
        description, initial_weights, np.pad(rows, [(0, 0), (1, 0)]) if rows.shape[1] == 1 else rows, tolerance
    )


def _run(module: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
    try:
        outputs = module(batch.clone())
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"the model does not run on inputs of the shape {tuple(batch.shape[1:])} ({cause}). "
            "Prepare the inputs as in training"
        ) from error
    return only_output(outputs)


def _fixed_batch_size(program: torch.export.ExportedProgram) -> int | None:
    (node, *others) = (
        node for node in program.graph.find_nodes(op="placeholder") if node.name in program.graph_signature.user_inputs
    )
    if others:
        raise InputError(
            f"the model has {len(others) + 1} inputs, and a measure can give it only one. "
            "Wrap it in a model with one input"
        )
    size = node.meta["val"].shape[0]
    return size if isinstance(size, int) else None


def _rows(output: torch.Tensor) -> np.ndarray:
    return output.detach().cpu().float().reshape(len(output) if output.ndim else 1, -1).numpy()
