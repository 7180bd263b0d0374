"""Reads a Keras model's kernels and biases in `Affine`'s layout, and writes others in their place."""

from __future__ import annotations

from typing import Any, Collection, NamedTuple

import numpy as np

from pgdl_measures.networks.base import Affine, Unsupported
from pgdl_measures.networks.folding import Piece
from pgdl_measures.networks.keras.folding import channel_axis, outputs_of
from pgdl_measures.networks.keras.layer_kinds import kernels_of, kind_of, role_of, with_all_layers_in

_OF_QUANTIZATION = ("kernel_scale", "embeddings_scale", "inputs_scale", "outputs_grad_scale", "amax_history")


class Kernel(NamedTuple):
    owner: Any  # the innermost layer that holds it
    variable: Any
    channels_first: tuple[int, ...] = ()  # the shape that its input had, if that was flattened with its channels first

    @property
    def is_quantized(self) -> bool:
        return is_quantized(self.owner, self.variable)

    def matrix(self) -> np.ndarray:
        """With LoRA's factors added, and in floats if it is quantized."""
        if self.is_quantized:
            array = dequantized(self.owner) + _lora_part(self.owner)
        else:
            array = np.asarray(self.owner.kernel if has_lora(self.owner) else self.variable.numpy(), np.float64)
        if self.channels_first:
            array = np.moveaxis(array.reshape(*self.channels_first, -1), 0, -2)
        return array.reshape(-1, self._outputs(array.shape))

    def in_own_shape(self, matrix: np.ndarray) -> np.ndarray:
        if self.channels_first:
            matrix = np.moveaxis(matrix.reshape(*self.channels_first[1:], self.channels_first[0], -1), -2, 0)
        return np.float32(matrix).reshape(tuple(self.variable.shape))

    @property
    def is_depthwise(self) -> bool:
        return "depthwise" in role_of(self.variable) or kind_of(self.owner).startswith("Depthwise")

    def _outputs(self, shape: tuple[int, ...]) -> int:
        if kind_of(self.owner) == "EinsumDense":
            inputs, rest = self.owner.equation.split(",")
            return int(np.prod([size for axis, size in zip(rest, shape) if axis not in inputs]))
        return int(np.prod(shape[-2 if self.is_depthwise else -1 :]))


class Linear(NamedTuple):
    uses: list[Any]  # the layer, once for each
    kernels: list[Kernel]
    biases: list[Any]


def is_quantized(owner: Any, variable: Any) -> bool:
    return bool(getattr(owner, "quantization_mode", None)) and "int" in str(variable.dtype)


def dequantized(layer: Any) -> np.ndarray:
    """Of a kernel, or of an embedding's table, which has a scale for each row."""
    if layer.quantization_mode != "int8":
        raise Unsupported(
            f"this measure reads weights, and {layer.name} has them in {layer.quantization_mode}. Use int8, or floats"
        )
    parts = {role_of(weight): np.asarray(weight.numpy(), np.float64) for weight in layer.weights}
    if "embeddings" in parts:
        return parts["embeddings"] / parts["embeddings_scale"][:, None]
    kernel, scale = parts["kernel"], parts["kernel_scale"].ravel()
    return (kernel.reshape(-1, len(scale)) / scale).reshape(kernel.shape)


def has_lora(layer: Any) -> bool:
    return getattr(layer, "lora_enabled", False)


def _lora_part(layer: Any) -> Any:
    if not has_lora(layer):
        return 0
    return layer.lora_alpha / layer.lora_rank * (layer.lora_kernel_a.numpy() @ layer.lora_kernel_b.numpy())


def owners_in(layer: Any) -> dict[int, Any]:
    """The innermost layer that holds each weight, by the weight's id."""
    return {id(weight): inner for inner in with_all_layers_in(layer) for weight in inner.weights}


def linear_piece(layer: Any, own_kernels: Collection[int], channels_first: tuple[int, ...]) -> Piece:
    """`own_kernels` has the ids of custom layers' kernels. `channels_first` is as in `Kernel`."""
    weights = layer.weights
    owners = {} if kind_of(layer) in ("Dense", "Conv2D") else owners_in(layer)
    kernels = [
        Kernel(owners.get(id(weight), layer), weight, channels_first) for weight in kernels_of(layer, own_kernels)
    ]
    is_custom = id(kernels[0].variable) in own_kernels
    biases = [weight for weight in weights if "bias" in role_of(weight) or (is_custom and len(weight.shape) == 1)]
    groups = kernels[0].variable.shape[-2] if kernels[0].is_depthwise else getattr(layer, "groups", 1)
    arrays = [np.asarray(bias.numpy(), np.float64).ravel() for bias in biases]
    window = tuple(kernels[0].variable.shape[:-2]) if hasattr(layer, "kernel_size") else ()
    if is_custom and len(biases) > len(kernels):
        raise Unsupported(f"this measure cannot tell the biases of {layer.name} from its scales. Give each a layer")
    affine = Affine(Linear([layer], kernels, biases), None, [own.matrix() for own in kernels], arrays, groups, window)
    return Piece(affine, id(layer), channel_axis(layer), outputs=outputs_of(layer))


def weights_of(model: Any, trainable_only: bool, initial: bool) -> list[np.ndarray]:
    variables = model.weights
    arrays = initial_weights(model) if initial else model.get_weights()
    roles = [role_of(variable) for variable in variables]
    trainable = {id(variable) for variable in model.trainable_weights} if trainable_only else set(map(id, variables))
    is_special = any("int" in str(own.dtype) or role.startswith("lora") for own, role in zip(variables, roles))
    owners = owners_in(model) if is_special else {}
    by_role = {(id(owners[id(own)]), role): n for n, (own, role) in enumerate(zip(variables, roles)) if owners}
    for index, variable in enumerate(variables if owners else ()):
        owner = owners[id(variable)]
        if is_quantized(owner, variable):
            if initial:
                raise Unsupported("this measure compares weights with the initial ones, and the model's are quantized")
            arrays[index] = dequantized(owner)
        first, second = (by_role.get((id(owner), f"lora_{roles[index]}_{half}")) for half in "ab")
        if first is not None and second is not None:
            arrays[index] = arrays[index] + owner.lora_alpha / owner.lora_rank * (arrays[first] @ arrays[second])
            trainable |= {id(variable)} if id(variables[first]) in trainable else set()
    return [
        array
        for variable, role, array in zip(variables, roles, arrays)
        if id(variable) in trainable and not role.startswith("lora") and not role.endswith(_OF_QUANTIZATION)
        if not owners or kind_of(owners[id(variable)]) != "Normalization"
    ]


def initial_weights(model: Any) -> list[np.ndarray]:
    if not hasattr(model, "initial_weights"):
        raise Unsupported(
            "this measure needs the initial weights: put weights_init.hdf5 in the model's folder, "
            "or set model.initial_weights"
        )
    initial, variables = list(model.initial_weights), model.weights
    if {id(array) for array in initial} & {id(variable) for variable in variables}:
        raise ValueError("model.initial_weights are the model's own variables. Set it to model.get_weights()")
    if [tuple(np.shape(array)) for array in initial] != [tuple(variable.shape) for variable in variables]:
        raise ValueError("model.initial_weights must have the shapes and the order of model.get_weights()")
    return [np.asarray(array) for array in initial]
