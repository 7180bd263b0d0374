"""Reads a Keras model's kernels and biases in `Affine`'s layout, and writes others in their place."""

from __future__ import annotations

from typing import Any, Callable, Collection, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.networks.base import Affine, Unsupported, require_linear
from pgdl_measures.networks.keras.folding import foldable_norms, folded, scale_and_shift
from pgdl_measures.networks.keras.graph import Step
from pgdl_measures.networks.keras.layer_kinds import is_linear, kernels_of, kind_of, role_of, with_all_layers_in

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
            array = np.asarray(self.owner.kernel if _has_lora(self.owner) else self.variable.numpy(), np.float64)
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
    layer: Any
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


def _has_lora(layer: Any) -> bool:
    return getattr(layer, "lora_enabled", False)


def _lora_part(layer: Any) -> Any:
    if not _has_lora(layer):
        return 0
    return layer.lora_alpha / layer.lora_rank * (layer.lora_kernel_a.numpy() @ layer.lora_kernel_b.numpy())


def owners_in(layer: Any) -> dict[int, Any]:
    """The innermost layer that holds each weight, by the weight's id."""
    return {id(weight): inner for inner in with_all_layers_in(layer) for weight in inner.weights}


def affine_maps(
    calls: Sequence[Step], own_kernels: Collection[int], flattened: Callable[[int], tuple[int, ...]], fold: bool
) -> list[Affine]:
    """`own_kernels` has the ids of custom layers' kernels. `flattened` gives `Kernel.channels_first` for a position."""
    norms = foldable_norms(calls) if fold else {}
    found: dict[int, Affine] = {}
    for index, (layer, sources, _) in enumerate(calls):
        if index in norms:
            before = found[id(calls[norms[index]].layer)]
            kernel, bias = folded(before.kernels[-1], sum(before.biases), *scale_and_shift(layer))
            kernels = [*before.kernels[:-1], kernel]
            found[id(before.layer.layer)] = before._replace(norm=layer, kernels=kernels, biases=[bias])
        elif kind_of(layer) == "BatchNormalization":
            scale, shift = scale_and_shift(layer)
            found[id(layer)] = Affine(None, layer, [scale], [shift])
        elif is_linear(layer, own_kernels):
            found[id(layer)] = _affine(layer, own_kernels, flattened(sources[0]) if kind_of(layer) == "Dense" else ())
    require_linear([affine for affine in found.values() if affine.layer is not None])
    return list(found.values())


def _affine(layer: Any, own_kernels: Collection[int], channels_first: tuple[int, ...]) -> Affine:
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
    return Affine(Linear(layer, kernels, biases), None, [kernel.matrix() for kernel in kernels], arrays, groups, window)


def float_kernels(maps: Sequence[Affine]) -> dict[int, tuple[Any, tf.Variable]]:
    """A quantized kernel cannot take other values. For each: its layer, and a kernel of floats, by the first's id."""
    kernels = [kernel for affine in maps if affine.layer for kernel in affine.layer.kernels if kernel.is_quantized]
    return {id(kernel.owner): (kernel.owner, tf.Variable(kernel.in_own_shape(kernel.matrix()))) for kernel in kernels}


def call_in_floats(layer: Any, kernel: tf.Variable, inputs: tf.Tensor) -> tf.Tensor:
    outputs = tf.einsum(getattr(layer, "equation", "...i,io->...o"), tf.cast(inputs, tf.float32), kernel)
    outputs = outputs if layer.bias is None else outputs + layer.bias
    return outputs if layer.activation is None else layer.activation(outputs)


def assign(maps: Sequence[Affine], in_floats: dict[int, tuple[Any, tf.Variable]]) -> None:
    for linear, norm, kernels, biases, *_ in maps:
        if linear is not None:
            for kernel, matrix in zip(linear.kernels, kernels):
                _fill(in_floats.get(id(kernel.owner), (None, kernel.variable))[1], kernel.in_own_shape(matrix))
                if _has_lora(kernel.owner):
                    _fill(kernel.owner.lora_kernel_b, 0)
            for index, variable in enumerate(linear.biases):
                _fill(variable, biases[index].reshape(tuple(variable.shape)) if norm is None else 0)
        if norm is not None:
            _assign_norm(norm, kernels[0] if linear is None else 1, biases[0])


def _assign_norm(norm: Any, scale: Any, shift: np.ndarray) -> None:
    _fill(norm.moving_variance, (1 if norm.scale else scale**-2) - norm.epsilon)
    _fill(norm.moving_mean, 0 if norm.center else -shift / np.where(scale == 0, 1, scale))
    if norm.scale:
        _fill(norm.gamma, scale)
    if norm.center:
        _fill(norm.beta, shift)


def _fill(variable: Any, values: Any) -> None:
    variable.assign(tf.cast(values + np.zeros(tuple(variable.shape), np.float32), variable.dtype))


def weights_of(model: Any, trainable_only: bool, initial: bool) -> list[np.ndarray]:
    variables = model.weights
    arrays = _initial_weights(model) if initial else model.get_weights()
    if any("int" in str(variable.dtype) for variable in variables):
        owners = owners_in(model)
        for index, variable in enumerate(variables):
            if is_quantized(owners[id(variable)], variable):
                if initial:
                    raise Unsupported(
                        "this measure compares weights with the initial ones, and the model's are quantized"
                    )
                arrays[index] = dequantized(owners[id(variable)])
    arrays = [
        np.zeros(0) if role_of(own).endswith(_OF_QUANTIZATION) else array for own, array in zip(variables, arrays)
    ]
    trainable = {id(variable) for variable in model.trainable_weights} if trainable_only else None
    return [array for variable, array in zip(variables, arrays) if trainable is None or id(variable) in trainable]


def _initial_weights(model: Any) -> list[np.ndarray]:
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
