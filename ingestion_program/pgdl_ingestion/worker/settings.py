"""Keras's global settings. They decide how a model is built, and a submission can change them."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple

import tensorflow as tf


class KerasSettings(NamedTuple):
    floatx: str = "float32"
    data_format: str = "channels_last"
    epsilon: float = 1e-7
    policy: Any = "float32"
    custom_objects: tuple[tuple[str, Any], ...] = ()  # a name such as "relu" can be redefined there
    tensor_float_32: bool = True

    @classmethod
    def current(cls) -> KerasSettings:
        backend = tf.keras.backend
        return cls(
            backend.floatx(),
            backend.image_data_format(),
            backend.epsilon(),
            _policies().global_policy(),
            tuple(tf.keras.utils.get_custom_objects().items()),
            getattr(tf.config.experimental, "tensor_float_32_execution_enabled", lambda: True)(),
        )

    def apply(self) -> None:
        tf.keras.backend.set_floatx(self.floatx)
        tf.keras.backend.set_image_data_format(self.data_format)
        tf.keras.backend.set_epsilon(self.epsilon)
        # In Keras 2 an unset policy follows floatx, and must go on doing so.
        unset = not hasattr(tf.keras, "ops") and getattr(self.policy, "name", self.policy) == self.floatx
        set_policy = getattr(_policies(), "set_global_policy", None) or _policies().set_policy
        set_policy(None if unset else self.policy)
        tf.keras.utils.get_custom_objects().clear()
        tf.keras.utils.get_custom_objects().update(self.custom_objects)
        if hasattr(tf.config.experimental, "enable_tensor_float_32_execution"):
            tf.config.experimental.enable_tensor_float_32_execution(self.tensor_float_32)


@contextlib.contextmanager
def standard_settings() -> Iterator[None]:
    """Keras's defaults, whatever a submission or ~/.keras/keras.json has set."""
    before = KerasSettings.current()
    KerasSettings().apply()
    try:
        yield
    finally:
        before.apply()


def _policies() -> Any:
    module = tf.keras.mixed_precision
    return module if hasattr(module, "global_policy") else module.experimental
