"""A digest of any Python object: its arrays, its attributes, and the user's own code that it holds."""

import copyreg
import hashlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pgdl_ingestion.reads import is_installed
from pgdl_measures.data.readers.sources import is_a

_PART_BYTES = 2**23


def digest_of(thing: Any) -> tuple[str | None, bool]:
    """Also whether all of it could be seen, which an open file or an ONNX session cannot."""
    digester = _Digester()
    try:
        digester.dump(thing)
    except Exception:  # the user's own code may raise any kind
        return None, False
    return digester.hash.hexdigest(), digester.is_whole


class _Digester(pickle.Pickler):
    """Pickle walks the plain containers quickly. Any other object stands as the tuple of its parts."""

    def __init__(self) -> None:
        self.hash, self.is_whole, self._seen = hashlib.sha256(), True, dict[int, tuple[int, Any]]()
        super().__init__(SimpleNamespace(write=self.hash.update), 5)
        self.fast = True  # else equal strings would differ by whether they are one object

    def reducer_override(self, thing: Any) -> Any:
        if thing is tuple:
            return NotImplemented
        if id(thing) in self._seen:
            return tuple, ([self._seen[id(thing)][0]],)
        self._seen[id(thing)] = len(self._seen), thing
        try:
            return tuple, (self._parts(thing),)
        except Exception:  # it cannot be pickled
            self.is_whole = False
            return tuple, ([type(thing), getattr(thing, "__dict__", None)],)

    def _parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, type | FunctionType | CodeType | ModuleType | property | staticmethod | classmethod):
            return _parts_of_code(thing)
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            self.hash.update(_hash_of(np.ascontiguousarray(thing).reshape(-1).view(np.uint8)))
            return [str(thing.dtype), thing.shape]
        if is_a(thing, "torch", "Tensor"):
            flat = thing.detach().cpu().contiguous().reshape(-1)
            self.hash.update(_hash_of(flat.view(sys.modules["torch"].uint8).numpy()))
            return [str(thing.dtype), tuple(thing.shape), thing.requires_grad]
        if is_a(thing, "keras", "Layer") or is_a(thing, "tf_keras", "Layer"):
            self.is_whole = False  # names, seeds and graphs differ from load to load, so only the settings count
            kinds = bool | int | float | str | tuple | FunctionType
            public = {key: own for key, own in vars(thing).items() if isinstance(own, kinds) and key[0] != "_"}
            arrays = thing.get_weights(), list(getattr(thing, "initial_weights", ()))
            settings = public | {"name": None, "build": None, "trainable": thing.trainable}
            return [type(thing), settings, arrays, list(getattr(thing, "layers", ()))]
        if type(thing).__module__.startswith(("tensorflow", "keras", "tf_keras")) and not hasattr(thing, "numpy"):
            self.is_whole = False
            return [type(thing)]
        reduce = copyreg.dispatch_table.get(type(thing), lambda own: own.__reduce_ex__(5))
        parts = reduce(thing)  # whose fourth and fifth iterate over a list's or a dict's items
        return [parts[:3], *(list(items or ()) for items in parts[3:5])]


def _hash_of(data: np.ndarray) -> bytes:
    """On all cores if it is large, since a training set is hashed anew with each run."""
    if len(data) <= _PART_BYTES:
        return hashlib.sha256(data.data).digest()
    with ThreadPoolExecutor() as threads:
        return b"".join(threads.map(_hash_of, np.split(data, range(_PART_BYTES, len(data), _PART_BYTES))))


def _parts_of_code(thing: Any) -> list[Any]:
    """What is installed stands by its name."""
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, property | staticmethod | classmethod):
        return [thing.fget if isinstance(thing, property) else thing.__func__]
    if isinstance(thing, FunctionType):
        held = [thing.__defaults__, thing.__kwdefaults__, [cell.cell_contents for cell in thing.__closure__ or ()]]
        if is_installed(thing.__code__.co_filename):
            return [thing.__module__, thing.__qualname__, held]
        return [thing.__code__, held, {name: thing.__globals__.get(name) for name in _names(thing.__code__)}]
    file = getattr(sys.modules.get(getattr(thing, "__module__", "")), "__file__", None)
    if isinstance(thing, ModuleType) or file is None or is_installed(file):
        return [getattr(thing, "__module__", ""), thing.__name__]
    members = {name: own for name, own in vars(thing).items() if name[0] != "_" or isinstance(own, FunctionType)}
    return [thing.__bases__, members]


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for own in code.co_consts if isinstance(own, CodeType) for name in _names(own))]
