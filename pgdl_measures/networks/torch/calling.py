"""Calls a user's module as it expects to be called."""

import contextlib
import inspect
import itertools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, IDS, MASK, TOKEN_FIELDS
from pgdl_measures.networks.calling import Given, way_that_works
from pgdl_measures.networks.outputs import is_by_class
from pgdl_measures.networks.torch.evaluating import devices_of, first_weight
from pgdl_measures.networks.torch.watching import tensors_in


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

    def __init__(self, module: torch.nn.Module, given: Given) -> None:
        self.module, self._batch, self._fields = module, given.batch, given.fields
        self.way, self._parameters = Way(devices_of(module)[0], False, None), parameters_of(module)
        self._configs = list(
            {id(own.config): own.config for own in module.modules() if hasattr(own, "config")}.values()
        )
        self._without_padding: list[Any] = []
        if getattr(module.forward, "__qualname__", "") in ("_forward_unimplemented", "LightningModule.forward"):
            raise InputError(f"this {type(module).__name__} has no forward. Give the network that it holds")
        # Whether another mask marks the tokens or the padding cannot be known, and without it the logits are wrong.
        unknown = [name for name in self._parameters if any(word in name for word in ("mask", "length", "lens"))]
        if MASK in self._batch.fields and MASK not in self._parameters and not set(unknown) <= set(self._batch.numbers):
            raise InputError(
                f"the examples are padded, and the model's forward takes {unknown[0]} but no attention_mask. Wrap it "
                "in a module whose forward takes (input_ids, attention_mask)"
            )

    def settle(self, outputs_by: Callable[[Way], np.ndarray]) -> None:
        """Floats go in their own type if they can, and whole numbers as floats if that changes nothing."""
        batch, weights = self._batch, first_weight(self.module).dtype
        own, exact = (torch.from_numpy(np.zeros(0, dtype)).dtype for dtype in (batch.dtype, batch.inputs.dtype))
        dtypes: Any = [exact, weights], [own, torch.int64]
        if self._fields or batch.fields:
            dtypes = [None, weights] if self._fields else [torch.int64], []
        elif own.is_floating_point:
            dtypes = [own, weights, *[torch.int64] * batch.is_whole], []
        forms = devices_of(self.module), [False, *[True] * bool(self._fields or batch.fields or batch.keyword)]
        ways, as_given = ([Way(*way) for way in itertools.product(*forms, dict.fromkeys(some))] for some in dtypes)
        try:
            self.way = way_that_works(ways, as_given, outputs_by)
        except ValueError as error:
            if "padding token" not in str(error):
                raise
            # Hugging Face's decoders read a batch only if they know its padding, so that gets an id of ours.
            self._without_padding = [own for own in self._configs if getattr(own, "pad_token_id", 0) is None]
            self.way = way_that_works(ways, as_given, outputs_by)

    @property
    def dtype(self) -> torch.dtype:
        """Of what it is called with."""
        return torch.float64 if self._fields else self.way.dtype or torch.int64

    def padding_id(self, of_the_embedding: Any) -> int | None:
        ids = [getattr(own, "pad_token_id", None) for own in self._configs]
        ids = [ADDED_PADDING] if self._without_padding else [*ids, of_the_embedding]
        return next((own for own in ids if isinstance(own, int)), None)

    def tensor(self, array: np.ndarray, dtype: torch.dtype | None = None, order: Any = torch.contiguous_format) -> Any:
        """A copy, since a model may work in place."""
        return torch.from_numpy(np.array(array)).to(self.way.device, dtype).contiguous(memory_format=order)

    def __call__(self, inputs: torch.Tensor, tokens: np.ndarray | None = None) -> list[torch.Tensor]:
        """The outputs that may be logits. `tokens` has all their fields, and `inputs` then their ids."""
        given: dict[Any, torch.Tensor] = {IDS if self._batch.fields else self._batch.keyword: inputs}
        if self._fields:
            for key, place, shape in self._fields.places():
                own = torch.from_numpy(np.zeros(0, self._fields.dtypes[key])).dtype
                given[key] = inputs[:, place].reshape(shape).to((own.is_floating_point and self.way.dtype) or own)
        elif tokens is not None:
            others = (key for key in self._batch.fields if key != IDS)
            given |= {key: self.tensor(tokens[..., TOKEN_FIELDS.index(key)], torch.int64) for key in others}
        one = [tuple(given.values()) if "" in given else given]
        args, kwargs = (one, {}) if self.way.as_one else self._arguments(given)
        with contextlib.ExitStack() as stack:
            for config in self._without_padding:
                stack.enter_context(patch.object(config, "pad_token_id", ADDED_PADDING))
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
        count = sum(own.default is own.empty or own.default is None for own in places)
        return unnamed[: None if places and places[-1].kind is kinds.VAR_POSITIONAL else max(count, 1)], named


def _candidates(outputs: Any) -> list[torch.Tensor]:
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return [outputs["logits"]]
    if isinstance(getattr(outputs, "logits", None), torch.Tensor):
        return [outputs.logits]
    if isinstance(outputs, Mapping) and len(outputs) == 1:
        return _candidates(next(iter(outputs.values())))
    if type(outputs) in (dict, OrderedDict) and outputs:  # Hugging Face's own kind would have named any logits
        outputs = list(outputs.values())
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
