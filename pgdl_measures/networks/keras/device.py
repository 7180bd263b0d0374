"""The terms on which a network runs: one call at a time, and in full float32 on any card."""

from __future__ import annotations

import contextlib
import threading
from typing import Iterator

import tensorflow as tf

_turn = threading.RLock()


@contextlib.contextmanager
def alone_in_float32() -> Iterator[None]:
    """Other threads wait, since oneDNN's kernels crash when one traced function runs twice at once.

    TF32 is off meanwhile. It keeps ten bits of a product's factors, so a value would depend on the card.
    """
    switches = tf.config.experimental
    with _turn:
        had_tf32 = getattr(switches, "tensor_float_32_execution_enabled", bool)()  # TensorFlow 2.2 has none
        try:
            if had_tf32:
                switches.enable_tensor_float_32_execution(False)
            yield
        finally:
            if had_tf32:
                switches.enable_tensor_float_32_execution(True)
