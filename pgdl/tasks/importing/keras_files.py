"""Opens a .keras or .h5 checkpoint with the Keras that wrote it, once it is known to hold nothing that runs code."""

import contextlib
import importlib
import io
import json
import logging
import re
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import tf_keras

from pgdl.tasks.importing.from_keras import ACTIVATIONS, OPERATIONS, is_only_for_training
from pgdl_ingestion.files import MAX_JSON_BYTES, InputError, is_full_disk
from pgdl_ingestion.worker.config import is_known_layer
from pgdl_ingestion.worker.weights import MAX_WEIGHT_BYTES

_CONTAINERS = ("Sequential", "Functional", "Model", "TFOpLambda")
_VALUES = re.compile(r"__(keras_tensor|tuple|numpy|tensor)__|TensorShape|(Float)?(DType)?Policy")
_FUNCTIONS = (*ACTIVATIONS, "linear", "leaky_relu", "mish", "hard_sigmoid", "hard_silu", "log_softmax", "softsign")
_MEMBERS = {"config.json", "metadata.json", "model.weights.h5"}


def load_checkpoint(path: Path, like: Any = None) -> Any:
    """A file of weights alone is loaded into the model `like`, if there is one."""
    try:
        config, version = _read_zip(path) if zipfile.is_zipfile(path) else _read_hdf5(path)
    except (OSError, KeyError, RuntimeError, UnicodeError, json.JSONDecodeError, zipfile.BadZipFile, zlib.error):
        raise InputError("is damaged, or not a .keras or .h5 file. Save it again with model.save") from None
    if config is None and like is None:
        raise InputError("holds weights without a model. Save the whole model with model.save")
    _require_only_layers(config)
    # Keras goes by the suffix, and files of either format have had both.
    suffix = ".keras" if zipfile.is_zipfile(path) else ".h5" if version else ".weights.h5"
    with tempfile.TemporaryDirectory() as folder, _quietly():
        link = Path(folder, f"model{suffix}")
        link.symlink_to(path.resolve())
        try:
            if config is None:
                like.load_weights(str(link))
                return like
            keras = importlib.import_module("keras") if version.startswith("3") else tf_keras
            return keras.models.load_model(str(link), compile=False, safe_mode=True)
        except Exception as error:  # Keras raises every kind
            if is_full_disk(error):  # it unpacks large weights
                raise
            raise InputError(
                f"Keras cannot load it ({' '.join(str(error).split())[:200]}). Save it again with model.save"
            ) from None


def _read_zip(path: Path) -> tuple[Any, str]:
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist() if not member.is_dir()}
        if set(sizes) != _MEMBERS or len(sizes) < sum(not member.is_dir() for member in archive.infolist()):
            raise InputError(f"is a zip, and does not hold just {', '.join(sorted(_MEMBERS))}. Save it with model.save")
        if sizes.pop("model.weights.h5") > MAX_WEIGHT_BYTES or sum(sizes.values()) > MAX_JSON_BYTES:
            raise InputError("is beyond the limit of 8 GB of weights and 16 MB of config")
        _read_hdf5(io.BytesIO(archive.read("model.weights.h5")))
        return json.loads(archive.read("config.json")), str(json.loads(archive.read("metadata.json"))["keras_version"])


def _read_hdf5(source: Path | IO[bytes]) -> tuple[Any, str]:
    with h5py.File(source, "r") as file:
        sizes = []

        def check(name: str, link: Any) -> None:
            item = file[name] if isinstance(link, h5py.HardLink) else None
            if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
                sizes.append(-1)
            elif isinstance(item, h5py.Dataset):
                sizes.append(item.nbytes)

        file.visititems_links(check)
        if -1 in sizes:
            raise InputError("refers to data outside itself. Save it again with model.save")
        if sum(sizes) > MAX_WEIGHT_BYTES:
            raise InputError("is beyond the limit of 8 GB of weights")
        version = file.attrs.get("keras_version", "")
        config = file.attrs.get("model_config")
        return config and json.loads(config), version.decode() if isinstance(version, bytes) else str(version)


def _require_only_layers(config: Any) -> None:
    """Keras imports whatever module a config names, and calls whatever function. So every name is on a list."""
    waiting = [{**config, "compile_config": None} if isinstance(config, dict) else config]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item
        elif isinstance(item, dict):
            if refused := _refused_name(item):
                raise InputError(f"holds {refused[:60]!r}, which is not a layer that pgdl knows, and could run code")
            waiting += item.values()


def _refused_name(item: dict[str, Any]) -> str | None:
    name, module = str(item.get("class_name", "")), str(item.get("module") or "keras")
    for key, value in item.items():
        if (
            key.endswith(("activation", "_initializer", "_regularizer", "_constraint"))
            and isinstance(value, str)
            and not value.isidentifier()
        ):
            return value
    if "function" in item and not re.fullmatch(
        rf"((__operators__|math|nn)\.)?({'|'.join(OPERATIONS)})", str(item["function"])
    ):
        return str(item["function"])
    if "class_name" not in item:
        return None
    if name == "function":
        function = str(item.get("config"))
        is_known = function.removesuffix("_v2") in _FUNCTIONS and module.split(".")[0] in (
            "keras",
            "tensorflow",
            "builtins",
        )
        return None if is_known else f"{module}.{function}"
    if module.split(".")[0] not in ("keras", "tf_keras") or item.get("registered_name") not in (None, name):
        return f"{module}.{name}"
    parts = (tf_keras.initializers, tf_keras.regularizers, tf_keras.constraints)
    is_known = (
        name in _CONTAINERS
        or is_known_layer(name)
        or is_only_for_training(name)
        or _VALUES.fullmatch(name) is not None
        or (".ops." in module and name.lower() in OPERATIONS)
        or any(isinstance(getattr(part, name, None), type) for part in parts)
    )
    return None if is_known else name


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Loading warns of optimizers and of old formats, once for every checkpoint."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
