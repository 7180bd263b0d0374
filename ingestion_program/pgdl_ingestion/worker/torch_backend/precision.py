"""PyTorch's switches for TF32. It has an older and a newer set, and refuses to read the older if the two disagree."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import torch

_BACKENDS = torch.backends
_CUDNN, _MKLDNN = _BACKENDS.cudnn, _BACKENDS.mkldnn
# Each inherits from those before it, if it says "none".
_NEWER = (_BACKENDS, _CUDNN, _CUDNN.conv, _CUDNN.rnn, _BACKENDS.cuda.matmul, _MKLDNN.matmul, _MKLDNN.conv, _MKLDNN.rnn)


class Precision(NamedTuple):
    """The defaults are full float32. TF32 would cost the logits their fourth digit."""

    matmul: str = "highest"
    cudnn_tf32: bool = False
    newer: tuple[str, ...] = ("none",) * len(_NEWER)

    @classmethod
    def current(cls) -> Precision:
        return cls(
            _older(torch.get_float32_matmul_precision, "highest"),
            _older(lambda: _CUDNN.allow_tf32, True),
            tuple(switch.fp32_precision for switch in _NEWER),
        )

    def apply(self) -> None:
        torch.set_float32_matmul_precision(self.matmul)
        _CUDNN.allow_tf32 = self.cudnn_tf32
        for switch, value in zip(_NEWER, self.newer):
            switch.fp32_precision = "none"
            if switch.fp32_precision != value:  # else it goes on inheriting
                switch.fp32_precision = value


def _older(read: Callable[[], Any], default: Any) -> Any:
    try:
        return read()
    except RuntimeError:  # the newer set is in use
        return default
