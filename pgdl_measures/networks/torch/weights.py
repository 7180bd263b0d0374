"""A module's weights as the measures count them: its parameters, and batch norm's running statistics."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.calling import are_close

_REPARAMETRIZED = ("_g", "_v", "_orig")  # the suffixes that weight_norm, spectral_norm and prune give


def named_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    buffers = {name: own for name, own in module.named_buffers() if _is_a_weight(module, name, own)}
    return dict(module.named_parameters()) | buffers


def _is_a_weight(module: torch.nn.Module, name: str, buffer: torch.Tensor) -> bool:
    """A frozen layer may keep its weights as buffers. A loss's weights are those of the classes."""
    owner, _, last = name.rpartition(".")
    is_of_a_layer = buffer.is_floating_point() and (last == "weight" or (last == "bias" and buffer.ndim == 1))
    is_of_a_layer = is_of_a_layer and "Loss" not in type(module.get_submodule(owner)).__name__
    return is_of_a_layer or last.endswith(("running_mean", "running_var"))


def require_plain_weights(module: torch.nn.Module) -> None:
    """Before any state dict, for which FSDP would wait on the other processes."""
    for name, own in named_weights(module).items():
        is_a_shard = hasattr(own, "placements") or hasattr(own, "ds_id") or getattr(own, "_fsdp_flattened", False)
        if own.is_meta or is_a_shard or torch.nn.parameter.is_lazy(own):
            raise Unsupported(
                f"this measure reads weights, and {name} is only a placeholder or a shard, as after offloading or "
                "under FSDP. Load the whole state dict into a plain model"
            )
    state = [own for name, own in module.state_dict().items() if not name.endswith("_extra_state")]
    is_packed = any(not isinstance(own, torch.Tensor) or own.is_quantized for own in state)
    if is_packed or not all(parameter.is_floating_point() for parameter in module.parameters()):
        raise Unsupported("this measure reads weights, and the model's are quantized. Give it before quantization")


def checksum(module: torch.nn.Module) -> int:
    require_plain_weights(module)
    arrays = (own.detach().cpu().reshape(-1).view(torch.uint8).numpy() for own in named_weights(module).values())
    return functools.reduce(lambda total, own: zlib.crc32(own, total), arrays, 0)


def unused_weights(weights: Mapping[str, torch.Tensor], batches: Iterable[Any], logits: Callable[..., Any]) -> set[str]:
    """The names of those that can be NaN, with no change to the logits of any batch."""
    names = list(weights)

    def without(some: list[str], batch: Any) -> np.ndarray:
        with contextlib.ExitStack() as stack:
            for own in map(weights.__getitem__, some):
                stack.callback(setattr, own, "data", own.data)
                own.data = torch.full_like(own, torch.nan)
            with contextlib.suppress(RuntimeError, IndexError, ValueError):  # as from an index that was NaN
                return logits(batch)
        return np.array(np.nan)

    def unused(some: list[str], batch: Any, expected: np.ndarray) -> list[str]:
        if are_close(without(some, batch), expected, 1e-5):
            return some
        half = len(some) // 2
        return unused(some[:half], batch, expected) + unused(some[half:], batch, expected) if half else []

    for batch in batches:
        names = unused(names, batch, logits(batch))
        if not names:
            break
    return set(names)


def weights_of(
    wrappers: Sequence[torch.nn.Module],
    used: Collection[str] | None,
    trainable_only: bool,
    initial: bool,
    run: Callable[[], Any],
) -> list[np.ndarray]:
    """A reparametrized weight counts as the layer uses it, and some are only computed by a pass, which `run` makes."""
    module = wrappers[-1]
    require_plain_weights(module)
    own = named_weights(module)
    names = [name for name in own if (used is None or name in used) and (own[name].requires_grad or not trainable_only)]
    effective = list(dict.fromkeys(_effective_name(module, name) for name in names))
    if effective == names:
        state = _initial_state(wrappers) if initial else own
        return [_array(state[name]) for name in names]

    def read() -> list[np.ndarray]:
        run()
        return [_array(attrgetter(name)(module)) for name in effective]

    return before_training(wrappers, read, run) if initial else read()


def before_training(wrappers: Sequence[torch.nn.Module], read: Callable[[], Any], run: Callable[[], Any]) -> Any:
    """What `read` gives while the module has its initial weights. `run` then restores those that a pass computes."""
    module = wrappers[-1]
    known = dict(module.named_parameters()) | dict(module.named_buffers())
    initial = {name: own.detach().to(known[name]) for name, own in _initial_state(wrappers).items() if name in known}
    state = {f"inner.{name}": own.requires_grad_(known[name].requires_grad) for name, own in initial.items()}
    try:
        return torch.func.functional_call(_Around(module, read), state)
    finally:
        run()


class _Around(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module, forward: Callable[[], Any]) -> None:
        super().__init__()
        self.inner, self.forward = inner, forward


def _effective_name(module: torch.nn.Module, name: str) -> str:
    if "parametrizations." in name:
        owner, _, rest = name.partition("parametrizations.")
        return owner + rest.partition(".")[0]
    owner, _, last = name.rpartition(".")
    stem = last.rpartition("_")[0]
    is_computed = last.endswith(_REPARAMETRIZED) and isinstance(
        vars(module.get_submodule(owner)).get(stem), torch.Tensor
    )
    return name.rpartition("_")[0] if is_computed else name


def _initial_state(wrappers: Sequence[torch.nn.Module]) -> dict[str, torch.Tensor]:
    """Under the names of the module itself, though it may have been saved from a wrapper."""
    given = next((own.initial_weights for own in wrappers if hasattr(own, "initial_weights")), None)
    advice = "Set model.initial_weights to the state dict from before training, copied with copy.deepcopy or saved"
    if given is None:
        raise Unsupported(f"this measure needs the initial weights. {advice}")
    state = wrappers[-1].state_dict()
    names = next(
        (list(own) for w in wrappers if isinstance(given, Mapping) and set(own := w.state_dict()) == set(given)), []
    )
    initial = {name: given[key] for name, key in zip(state, names, strict=False)}
    shapes = [{name: getattr(value, "shape", None) for name, value in own.items()} for own in (initial, state)]
    if shapes[0] != shapes[1]:
        raise InputError(f"its initial weights are not a state dict of the same architecture. {advice}")
    for name, parameter in wrappers[-1].named_parameters():
        if parameter.numel() and torch.as_tensor(initial[name]).data_ptr() == parameter.data_ptr():
            raise InputError(
                f"its initial weights share their memory with the model, so they were trained too. {advice}"
            )
    return {name: torch.as_tensor(value) for name, value in initial.items() if hasattr(value, "shape")}


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32)).numpy()
