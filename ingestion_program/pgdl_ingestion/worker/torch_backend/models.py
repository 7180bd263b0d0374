"""Turns a model's folder into the module that a PyTorch submission receives."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ...files import InputError
from ..config import checked_layers, inputs_of, is_stack
from ..model_files import ModelFiles
from .layers import build_layer
from .layout import Part, Shape
from .modules import Graph


def load_model(folder: Path) -> tuple[nn.Module, str]:
    """The trained model, and a warning if its initial weights had to be left out."""
    files, device = ModelFiles(folder), "cuda" if torch.cuda.is_available() else "cpu"
    initial, warning = files.initial_weights()
    try:
        model = build_module(files.layers, files.input_shape, files.weights).to(device)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{files.config}: {str(error).strip().splitlines()[0][:300].rstrip('.')}.") from None
    if initial is not None:
        vars(model)["initial_weights"] = build_module(files.layers, files.input_shape, initial).to(device).state_dict()
    return model, warning


def build_module(layers: list[dict[str, Any]], input_shape: list[int], weights: list[list[np.ndarray]]) -> nn.Module:
    """In evaluation mode, on the CPU, with one child for each layer. The user's random numbers are left alone."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.device("cpu"), torch.no_grad(), torch.random.fork_rng([]):
            return _build(checked_layers(layers), input_shape, weights[::-1]).eval()
    finally:
        torch.set_default_dtype(dtype)


def _build(layers: list[dict[str, Any]], input_shape: list[int], unused: list[list[np.ndarray]]) -> nn.Module:
    def take(*shapes: Shape) -> list[np.ndarray]:
        arrays = unused.pop() if unused and shapes else []
        if [array.shape for array in arrays] != list(shapes):
            raise InputError(f"the weights do not fit config.json: a layer needs the shapes {list(shapes)}")
        return arrays

    # One example runs through as it is built, which gives each layer the shape of its input.
    values = {-1: torch.zeros(1, *input_shape).movedim(-1, 1)}
    orders: dict[int, np.ndarray | None] = {-1: None}
    modules: dict[int, nn.Module] = {}
    shapes: dict[int, Shape] = {}
    calls: list[tuple[int, list[int]]] = []
    for index, layer in enumerate(layers):
        inputs = inputs_of(layers, index)
        part = Part(layer, [tuple(values[source].movedim(1, -1).shape[1:]) for source in inputs], take)
        part.feature_order = orders[inputs[0]]
        orders[index] = None if part.name == "Dense" else part.feature_order
        if part.name == "Flatten" and (_only_dense_layers_read(layers, index) or np.prod(part.shape[:-1]) == 1):
            part.keeps_torch_order = True
            if np.prod(part.shape[:-1]) > 1:
                orders[index] = np.moveaxis(np.arange(np.prod(part.shape)).reshape(part.shape), -1, 0).ravel()
        child = calls[layer["same_as"]][0] if "same_as" in layer else index
        if child == index:
            modules[index], shapes[index] = build_layer(part).eval(), part.shape
        elif (
            part.shape != shapes[child]
            and layers[child].get("padding") == "same"
            and np.max(layers[child].get("strides") or 1) > 1
        ):
            raise InputError(f"a strided {part.name} that is shared between two sizes cannot be built in PyTorch")
        calls.append((child, inputs))
        values[index] = modules[child](*(values[source] for source in inputs))
    if unused:
        raise InputError("the weights do not fit config.json: the file has more layers with weights")
    return nn.Sequential(*modules.values()) if is_stack(layers) else Graph(modules, calls)


def _only_dense_layers_read(layers: list[dict[str, Any]], index: int) -> bool:
    """Then their kernels can follow PyTorch's order of features, and the Flatten is a plain one."""
    shared = {layer.get("same_as") for layer in layers}
    readers = [reader for reader in range(len(layers)) if index in inputs_of(layers, reader)]
    return bool(readers) and all(
        (layers[reader]["layer_name"] == "Dense" and "same_as" not in layers[reader] and reader not in shared)
        or (
            layers[reader]["layer_name"] in ("Dropout", "Activation", "ReLU")
            and _only_dense_layers_read(layers, reader)
        )
        for reader in readers
    )
