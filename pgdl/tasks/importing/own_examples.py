"""The training and test examples that a user brings: in .npz files, or in one of the zoo's formats."""

import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgdl.tasks.sources import ClassOrder, read_any_source, scale_images
from pgdl_ingestion.files import InputError, require_content
from pgdl_measures.data.readers.checks import Labels, read_pair

MAX_NPZ_BYTES = 32 * 2**30


class ExampleFile(NamedTuple):
    path: Path
    inputs: np.ndarray
    labels: Labels
    as_text: Labels | None = None  # of class folders, if they may also be numbered so


def read_examples(
    train: Path, test: Path | None, scale: str | None, order: str | None
) -> tuple[ExampleFile, ExampleFile | None, str]:
    """Also the scale that was used. Arrays are taken as they are, and images scaled to 0 to 1, unless it says."""
    found = [_read(train, "train", ClassOrder(order)), *([_read(test, "test", ClassOrder(order))] if test else [])]
    if found[-1].inputs.shape[1:] != found[0].inputs.shape[1:]:
        raise InputError(
            f"{test}: an input has the shape {found[-1].inputs.shape[1:]}, unlike those in {train}."
            " Prepare both sets alike."
        )
    scale = scale or ("raw" if is_npz(train) else "unit")
    if scale != "raw":
        scaled = scale_images(scale, *(part.inputs for part in found))
        found = [part._replace(inputs=inputs) for part, inputs in zip(found, scaled, strict=True)]
    return found[0], found[1] if test else None, scale


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _read(path: Path, split: str, order: ClassOrder) -> ExampleFile:
    if not path.is_dir():
        require_content(path)
    if is_npz(path):
        arrays = _read_npz(path, split)
    elif path.is_dir() and path.name in ("train", "test") and not (path / "train").exists():
        arrays = read_any_source(path.absolute().parent, order)[path.name == "test"]
    else:
        arrays = read_any_source(path, order)[split == "test"]
    as_text = None if order.as_text is None else Labels(order.as_text[arrays[1]])
    try:
        return ExampleFile(path, *read_pair(*arrays), as_text)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def _read_npz(path: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_NPZ_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of 32 GB. Give a sample of the examples.")
        with np.load(path, allow_pickle=False) as file:
            keys = {key.lower(): key for key in file.files}
            for x, y in (("x", "y"), (f"x_{split}", f"y_{split}")):
                if x in keys and y in keys:
                    return file[keys[x]], file[keys[y]]
            raise InputError(f"{path}: holds {', '.join(file.files[:8])}. Save it with np.savez(path, x=..., y=...).")
    except InputError:
        raise
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as arrays of numbers ({error}). Save it with np.savez.") from None
