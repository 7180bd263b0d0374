"""Calls a user's module as it expects to be called, and leaves it as it was."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch.utils import checkpoint

from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.torch_backend.precision import Precision
from pgdl_measures.data.layouts import IDS, MASK, TOKEN_FIELDS
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.networks.outputs import is_by_class
from pgdl_measures.networks.torch.watching import tensors_in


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


def devices_of(module: torch.nn.Module) -> list[torch.device]:
    """A placeholder has none."""
    found = (own.device for own in (*module.parameters(), *module.buffers()) if not own.is_meta)
    return list(dict.fromkeys(found)) or [torch.device("cpu")]


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """In full precision, whatever the caller is inside of. Afterwards modes, buffers and gradients are as before."""
    modes, precision = {part: part.training for part in module.modules()}, Precision.current()
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.random.fork_rng([own for own in devices_of(module) if own.type == "cuda"]))
        for kind in filter(torch.amp.is_autocast_available, {own.type for own in devices_of(module)}):
            stack.enter_context(torch.autocast(kind, enabled=False))
        # cuDNN's recurrent layers have no backward pass in evaluation mode. TorchScript keeps only their names.
        names = {getattr(part, "original_name", "") for part in modes if isinstance(part, torch.jit.ScriptModule)}
        if names & {"LSTM", "GRU", "RNN"} or any(isinstance(part, torch.nn.RNNBase) for part in modes):
            stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        if "torch._dynamo" in sys.modules:  # some part may be compiled
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        buffers = [(buffer, buffer.clone()) for buffer in module.buffers() if not buffer.is_meta]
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


@contextlib.contextmanager
def with_gradients() -> Iterator[None]:
    """Checkpoints become plain calls, since they would compute their steps again, out of a watcher's sight."""
    with (
        torch.enable_grad(),
        patch.object(checkpoint.CheckpointFunction, "apply", lambda function, _, *given: function(*given)),
        patch.object(checkpoint, "_checkpoint_without_reentrant_generator", lambda *_, **__: iter([0]), create=True),
    ):
        yield


def parameters_of(module: torch.nn.Module) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(module.forward).parameters)
    except ValueError:  # TorchScript shows them only in its schema
        names = [own.name for own in getattr(getattr(module.forward, "schema", None), "arguments", ())[1:]]
        return {name: inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names}


class Way(NamedTuple):
    """In which the module takes its inputs."""

    device: torch.device
    as_one: bool  # a dict or a tuple, and not as several arguments
    dtype: torch.dtype | None  # of a single input, or of the floats among several. None leaves those their own


class Caller:
    """Turns a batch of the measures' into the module's arguments."""

    def __init__(self, module: torch.nn.Module, tokens: Sequence[str], keyword: str, fields: Fields | None) -> None:
        """`tokens` are the fields of those, and `keyword` is the key of any other input that came in a dict."""
        self.module, self._tokens, self._keyword, self._fields = module, tokens, keyword, fields
        self.way, self._parameters = Way(devices_of(module)[0], False, None), parameters_of(module)
        if getattr(module.forward, "__qualname__", "") in ("_forward_unimplemented", "LightningModule.forward"):
            raise InputError(f"this {type(module).__name__} has no forward. Give the network that it holds")

    def tensor(self, array: np.ndarray, dtype: torch.dtype | None = None, order: Any = torch.contiguous_format) -> Any:
        """A copy, since a model may work in place."""
        return torch.from_numpy(np.array(array)).to(self.way.device, dtype).contiguous(memory_format=order)

    def __call__(self, inputs: torch.Tensor, tokens: np.ndarray | None = None) -> list[torch.Tensor]:
        """The outputs that may be logits. `tokens` has all their fields, and `inputs` then their ids."""
        given: dict[Any, torch.Tensor] = {IDS if self._tokens else self._keyword: inputs}
        for key, place, shape in self._fields.places() if self._fields else ():
            own = torch_dtype(self._fields.dtypes[key])  # type: ignore[union-attr]
            given[key] = inputs[:, place].reshape(shape).to((own.is_floating_point and self.way.dtype) or own)
        for key in (key for key in self._tokens if key != IDS and tokens is not None):
            given[key] = self.tensor(tokens[..., TOKEN_FIELDS.index(key)], torch.int64)  # type: ignore[index]
        if self.way.as_one:
            return _candidates(self.module(tuple(given.values()) if "" in given else given))
        args, kwargs = self._arguments(given)
        return _candidates(self.module(*args, **kwargs))

    def _arguments(self, given: dict[Any, torch.Tensor]) -> tuple[list[torch.Tensor], dict[str, torch.Tensor]]:
        """Those that the forward takes. The main input goes first if no other does, whatever it is called there."""
        kinds, main, known = inspect.Parameter, next(iter(given)), self._parameters
        takes_any = any(own.kind is kinds.VAR_KEYWORD for own in known.values())
        named = {key: own for key, own in given.items() if key in known or (takes_any and key and isinstance(key, str))}
        places = [own for own in known.values() if own.kind <= kinds.VAR_POSITIONAL]
        if main in known or (places[0].name in named if places else main in named):
            return [], named
        unnamed = [named.pop(main, given[main]), *(own for key, own in given.items() if isinstance(key, int))]
        count = sum(
            len(given) if own.kind is kinds.VAR_POSITIONAL else own.default is own.empty or own.default is None
            for own in places
        )
        return unnamed[: max(count, 1)], named

    def require_mask_is_taken(self) -> None:
        """Whether another mask marks the tokens or the padding cannot be known, and without it the logits are wrong."""
        unknown = [name for name in self._parameters if any(word in name for word in ("mask", "length", "lens"))]
        if MASK in self._tokens and MASK not in self._parameters and unknown:
            raise InputError(
                f"the examples are padded, and the model's forward takes {unknown[0]} but no attention_mask. Wrap it "
                "in a module whose forward takes (input_ids, attention_mask)"
            )


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def _candidates(outputs: Any) -> list[torch.Tensor]:
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return [outputs["logits"]]
    if isinstance(getattr(outputs, "logits", None), torch.Tensor):
        return [outputs.logits]
    if isinstance(outputs, Mapping) and len(outputs) == 1:
        return _candidates(next(iter(outputs.values())))
    if isinstance(outputs, tuple | list) and outputs:
        return list(tensors_in(outputs)) or _candidates(outputs[0])
    if not isinstance(outputs, torch.Tensor):
        found = f"the keys {', '.join(map(str, outputs))}" if isinstance(outputs, Mapping) else type(outputs).__name__
        raise InputError(f"the model returns {found}, and no logits. Give the model with its classification head")
    return [outputs]


def as_logits(output: torch.Tensor, count: int) -> torch.Tensor:
    """[examples, classes]. A single output z is a binary classifier's, with the logits 0 and z."""
    if not is_by_class(output.shape, count):
        raise InputError(
            f"for {count} examples the model returns the shape {tuple(output.shape)}, and not one logit per class. "
            "Return a tensor of [examples, classes]"
        )
    rows = output.reshape(count, -1).float()
    return torch.cat([torch.zeros_like(rows), rows], 1) if rows.shape[1] == 1 else rows


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
