"""Padding that is neither "valid" nor "same" is a layer of its own in Keras, and measures count layers.

So it is a step of its own here too, which gives a module the values of its Keras form, and of its imported copy.
"""

from typing import Any

import numpy as np

from pgdl_ingestion.worker.torch_backend.windows import same_padding

_ARGUMENTS = {
    "conv": ("weight", "bias", "stride", "padding", "dilation", "groups"),
    "max_pool": ("kernel_size", "stride", "padding", "dilation", "ceil_mode", "return_indices"),
}


def split_padding(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """The further arguments of F.pad, and the call's own further arguments without the padding. None for most calls."""
    kind = name[:-2]
    if kind not in _ARGUMENTS or not args or args[0].ndim != int(name[-2]) + 2:
        return None
    given, sides = dict(zip(_ARGUMENTS[kind], args[1:], strict=False)) | kwargs, args[0].shape[2:]
    if isinstance(given.get("padding"), str) or not np.any(given.get("padding")) or given.get("return_indices"):
        return None
    size = given["weight"].shape[2:] if kind == "conv" else given["kernel_size"]
    stride = given.get("stride") or (1 if kind == "conv" else size)
    size, stride, before, dilation = (
        np.broadcast_to(value, len(sides)) for value in (size, stride, given["padding"], given.get("dilation", 1))
    )
    window = (size - 1) * dilation + 1
    counts = (sides + 2 * before - window) // stride + 1
    after = np.maximum((counts - 1) * stride + window - sides - before, 0)
    pairs = list(zip(before.tolist(), after.tolist(), strict=True))
    is_same = (
        pairs == same_padding(sides, window.tolist(), stride.tolist())
        and (counts == -(-np.array(sides) // stride)).all()
    )
    if is_same or given.get("ceil_mode") or (kind == "max_pool" and dilation.max() > 1):
        return None
    # In a max pool, the edge's own value can win no window that it would not win anyway.
    padding = [side for pair in reversed(pairs) for side in pair], "constant" if kind == "conv" else "replicate"
    return padding, given | {"padding": 0}
