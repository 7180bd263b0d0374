"""What a layer is. It goes by names, since Keras 2 and Keras 3 have separate classes, and either may be in use."""

from __future__ import annotations

from typing import Any

_KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow")


def is_keras_own(thing: Any) -> bool:
    """Of a class or a function."""
    return thing.__module__.split(".")[0] in _KERAS_PACKAGES


def kind_of(layer: Any) -> str:
    """The name of its nearest class in Keras, or of the function that it stands for, such as "nn.softmax"."""
    kind = next(kind.__name__ for kind in type(layer).__mro__ if is_keras_own(kind))
    return layer.symbol if kind == "TFOpLambda" else kind


def activation_of(layer: Any) -> str:
    return getattr(getattr(layer, "activation", None), "__name__", "")


def settings_of(layer: Any) -> dict[str, Any]:
    """Empty for a layer that is not Keras's own, which need not have any."""
    return layer.get_config() if hasattr(layer, "trainable") and is_keras_own(type(layer).call) else {}
