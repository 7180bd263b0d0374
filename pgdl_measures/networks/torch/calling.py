"""Calls a user's module as it expects to be called, and leaves it as it was."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.torch_backend.precision import Precision
from pgdl_measures.data.layouts import IDS, MASK, TOKEN_FIELDS


def with_wrappers(module: torch.nn.Module) -> list[torch.nn.Module]:
    """From the outside in: those for several GPUs and for torch.compile, and last the module itself."""
    is_parallel = isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel)
    if is_parallel or type(module).__name__ == "OptimizedModule":
        return [module, *with_wrappers(next(module.children()))]
    return [module]


def first_weight(module: torch.nn.Module) -> torch.Tensor:
    """It shows the device and the dtype."""
    tensors = (*module.parameters(), *module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(()))


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """In full precision, whatever the caller is inside of. Afterwards modes, buffers and gradients are as before."""
    modes, precision, device = (
        {part: part.training for part in module.modules()},
        Precision.current(),
        first_weight(module).device,
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if "torch._dynamo" in sys.modules:  # some part may be compiled
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
        gradients = [(parameter, parameter.grad) for parameter in module.parameters()]
        try:
            Precision().apply()
            _set_mode(module, False)
            for parameter, _ in gradients:
                parameter.grad = None
            yield
        finally:
            precision.apply()
            _set_mode(module, modes[module])
            for part, mode in modes.items():
                part.training = mode
            for parameter, gradient in gradients:
                parameter.grad = gradient
            for buffer, before in buffers:
                if not buffer.is_sparse and buffer.shape == before.shape and not torch.equal(buffer, before):
                    buffer.detach().copy_(before)


def _set_mode(module: torch.nn.Module, training: bool) -> None:
    with contextlib.suppress(NotImplementedError):  # an exported program's mode is fixed
        module.train(training)


class Caller:
    """Turns a batch of the measures' into the module's arguments."""

    def __init__(self, module: torch.nn.Module, fields: Sequence[str], keyword: str) -> None:
        """`fields` are those of tokens, and `keyword` is the key of any other input that came in a dict."""
        self.module, self._fields, self._keyword = module, fields, keyword
        weight = first_weight(module)
        self.device, self.dtype = weight.device, weight.dtype
        self.takes_a_dict = False
        if getattr(module.forward, "__qualname__", "") in ("_forward_unimplemented", "LightningModule.forward"):
            raise InputError(f"this {type(module).__name__} has no forward. Give the network that it holds")
        try:
            self._parameters = dict(inspect.signature(module.forward).parameters)
        except ValueError:  # as for TorchScript
            self._parameters = {}

    def tensor(self, array: np.ndarray, dtype: torch.dtype | None = None, order: Any = torch.contiguous_format) -> Any:
        """A copy, since a model may work in place."""
        return torch.from_numpy(np.array(array)).to(self.device, dtype or self.dtype).contiguous(memory_format=order)

    def __call__(self, inputs: torch.Tensor, tokens: np.ndarray | None = None) -> torch.Tensor:
        """`tokens` has all their fields, and `inputs` then their ids."""
        first = IDS if self._fields else self._keyword
        others = {
            name: self.tensor(tokens[..., TOKEN_FIELDS.index(name)], torch.int64)
            for name in self._fields
            if name != IDS and tokens is not None
        }
        if self.takes_a_dict:
            return logits_in(self.module({first: inputs, **others}))
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values())
        others = {name: value for name, value in others.items() if takes_any or name in self._parameters}
        is_positional = any(own.kind not in (own.VAR_KEYWORD, own.KEYWORD_ONLY) for own in self._parameters.values())
        if first in self._parameters or (first and takes_any and not is_positional):
            return logits_in(self.module(**{first: inputs}, **others))
        return logits_in(self.module(inputs, **others))

    def require_mask_is_taken(self) -> None:
        """Whether another mask marks the tokens or the padding cannot be known, and without it the logits are wrong."""
        unknown = [name for name in self._parameters if any(word in name for word in ("mask", "length", "lens"))]
        if MASK in self._fields and MASK not in self._parameters and unknown:
            raise InputError(
                f"the examples are padded, and the model's forward takes {unknown[0]} but no attention_mask. Wrap it "
                "in a module whose forward takes (input_ids, attention_mask)"
            )


def logits_in(outputs: Any) -> torch.Tensor:
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return outputs["logits"]
    if isinstance(getattr(outputs, "logits", None), torch.Tensor):
        return outputs.logits
    if isinstance(outputs, Mapping) and len(outputs) == 1:
        return logits_in(next(iter(outputs.values())))
    if isinstance(outputs, tuple | list) and outputs:
        return logits_in(outputs[0])
    if not isinstance(outputs, torch.Tensor):
        found = f"the keys {', '.join(map(str, outputs))}" if isinstance(outputs, Mapping) else type(outputs).__name__
        raise InputError(f"the model returns {found}, and no logits. Give the model with its classification head")
    return outputs


def as_logits(output: torch.Tensor, count: int) -> torch.Tensor:
    """[examples, classes]. A single output z is a binary classifier's, with the logits 0 and z."""
    if output.shape[:1] != (count,) or sum(size != 1 for size in output.shape[1:]) > 1:
        raise InputError(
            f"for {count} examples the model returns the shape {tuple(output.shape)}, and not one logit per class. "
            "Return a tensor of [examples, classes]"
        )
    rows = output.reshape(count, -1).float()
    return torch.cat([torch.zeros_like(rows), rows], 1) if rows.shape[1] == 1 else rows


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
