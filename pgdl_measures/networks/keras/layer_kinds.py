"""What a Keras layer is. It goes by names, since Keras 2 and Keras 3 have separate classes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

_KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow")


def is_keras_own(thing: Any) -> bool:
    """Of a class or a function."""
    return thing.__module__.split(".")[0] in _KERAS_PACKAGES


def kind_of(layer: Any) -> str:
    """The name of its nearest class in Keras, or of the function that it stands for, such as "nn.softmax"."""
    kind = next((kind.__name__ for kind in type(layer).__mro__ if is_keras_own(kind)), "")
    return layer.symbol if kind == "TFOpLambda" else kind


def is_own_code(layer: Any) -> bool:
    """A custom layer, a Lambda, or a bare operation."""
    return hasattr(layer, "function") or not _is_a_keras_layer(layer)


def _is_a_keras_layer(layer: Any) -> bool:
    return hasattr(layer, "trainable") and is_keras_own(type(layer).call)


def activation_of(layer: Any) -> str:
    return getattr(getattr(layer, "activation", None), "__name__", "")


def settings_of(layer: Any) -> dict[str, Any]:
    """Empty for a layer that is not Keras's own, which need not have any."""
    return layer.get_config() if _is_a_keras_layer(layer) else {}


def is_kernel(weight: Any) -> bool:
    """Keras names them so in every linear layer. LoRA's factors and a quantized kernel's scales are parts of one."""
    return len(weight.shape) > 1 and role_of(weight).endswith("kernel")


def role_of(weight: Any) -> str:
    return weight.name.split("/")[-1].split(":")[0]


def kernels_of(holder: Any, own_kernels: Collection[int] = ()) -> list[Any]:
    """Of a layer or a model. `own_kernels` holds the ids of those that no name gives away."""
    return [weight for weight in getattr(holder, "weights", ()) if is_kernel(weight) or id(weight) in own_kernels]


def is_linear(layer: Any, own_kernels: Collection[int] = ()) -> bool:
    return bool(kernels_of(layer, own_kernels))


def has_channels_first(layer: Any) -> bool:
    return getattr(layer, "data_format", None) == "channels_first"


def layers_in(layer: Any) -> list[Any]:
    """Those that it holds itself. Neither Keras has a public list of them that serves for every layer."""
    found, waiting = {}, list(vars(layer).values())
    for item in waiting:
        if hasattr(type(item), "trainable_weights") and hasattr(item, "call"):
            found[id(item)] = item
        elif isinstance(item, (list, tuple, dict)):
            waiting.extend(item.values() if isinstance(item, dict) else item)
    return [item for item in found.values() if item is not layer]


def with_all_layers_in(layer: Any) -> list[Any]:
    """Each layer comes before those that it holds."""
    found, seen = [layer], {id(layer)}
    for outer in found:
        found += [inner for inner in layers_in(outer) if id(inner) not in seen]
        seen.update(map(id, found[len(seen) :]))
    return found
