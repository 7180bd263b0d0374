"""Reads image data sets as their makers publish them."""

import gzip
import io
import pickle
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from PIL import Image, ImageOps

from pgdl_ingestion.files import InputError, is_litter, natural_key


class Split(NamedTuple):
    images: np.ndarray  # [examples, height, width, channels]
    labels: np.ndarray  # [examples]


class ClassOrder:
    """Numbers class folders: `natural` has A2 before A10, and `text` after it, as torchvision and Keras do."""

    def __init__(self, chosen: str | None = None) -> None:
        self._chosen = chosen
        self.as_text: np.ndarray | None = None  # each class's number in that order, if none was chosen and it differs

    def of(self, names: Collection[str]) -> list[str]:
        natural, text = sorted(names, key=natural_key), sorted(names)
        if self._chosen is None and natural != text:
            self.as_text = np.array([text.index(name) for name in natural])
        return text if self._chosen == "text" else natural


def read_source(source_format: str, path: Path, order: ClassOrder | None = None) -> tuple[Split, Split]:
    """The training and test splits, with pixels from 0 to 255. `path` is a folder, a zip or a tar file."""
    if not path.exists():
        raise InputError(f"{path}: not found. Correct the path in the spec, or give --source.")
    train, test = (
        _image_folders(path, order or ClassOrder()) if source_format == "images" else _READERS[source_format](path)
    )
    if train.images.shape[1:] != test.images.shape[1:]:
        raise InputError(f"{path}: training and test images differ in shape. Resize them to one.")
    return train, test


@contextmanager
def _decoding(where: Path) -> Iterator[None]:
    damage = (OSError, EOFError, ValueError, LookupError, zlib.error, tarfile.TarError, zipfile.BadZipFile)
    try:
        yield
    except InputError:
        raise
    except (*damage, pickle.UnpicklingError, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{where}: damaged, or in another format ({error}). Download it again.") from None


class Absent(InputError):
    """The path holds no data of the format asked for."""


def scale_images(scale: str, train: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """From 0 to 255 into float32: `unit`, `standardised` by the training images' channels, or `raw`."""
    offset, divisor = np.zeros(1), np.array([255.0 if scale == "unit" else 1.0])
    if scale == "standardised":
        axes = tuple(range(train.ndim - 1))
        offset, divisor = train.mean(axis=axes), np.maximum(train.std(axis=axes), 1e-6)
    return [(x.astype(np.float32) - offset.astype(np.float32)) / divisor.astype(np.float32) for x in (train, *others)]


def read_any_source(path: Path, order: ClassOrder | None = None) -> tuple[Split, Split]:
    """In whichever format it is."""
    for source_format in (*_READERS, "images"):
        with suppress(Absent):
            return read_source(source_format, path, order)
    raise InputError(
        f"{path}: is not an .npz file, and holds no train/<class>/ and test/<class>/ images, CIFAR-10, SVHN or "
        "Fashion-MNIST. Check the path."
    )


def _members(path: Path, pattern: str, wanted: str) -> dict[str, bytes]:
    """The files in a folder or archive whose paths end in `pattern`, in natural order."""

    def matches(name: str) -> bool:
        clean = not any(map(is_litter, PurePosixPath(name).parts))
        return clean and re.search(f"(^|/){pattern}$", name, re.IGNORECASE) is not None

    with _decoding(path):
        if path.is_dir():
            names = (file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
            found = {name: (path / name).read_bytes() for name in names if matches(name)}
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                found = {name: archive.read(name) for name in archive.namelist() if matches(name)}
        else:
            with tarfile.open(path) as tar:
                streams = ((member.name, tar.extractfile(member)) for member in tar if matches(member.name))
                found = {name: stream.read() for name, stream in streams if stream}
    if not found:
        raise Absent(f"{path}: holds no {wanted}. Check the path and the format in the spec.")
    return {name: found[name] for name in sorted(found, key=natural_key)}


def _fashion_mnist(path: Path) -> tuple[Split, Split]:
    def read_idx(stem: str, rank: int) -> np.ndarray:
        name, content = _members(path, rf"{stem}[-.]idx{rank}-ubyte(\.gz)?", f"{stem}-idx{rank}-ubyte.gz").popitem()
        with _decoding(path / name):
            content = gzip.decompress(content) if name.endswith(".gz") else content
            shape = np.frombuffer(content, ">u4", count=rank, offset=4)
            return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)

    def split(prefix: str) -> Split:
        images, labels = read_idx(f"{prefix}-images", 3), read_idx(f"{prefix}-labels", 1)
        if len(images) != len(labels):
            raise InputError(f"{path}: {len(images)} {prefix} images but {len(labels)} labels. Download them again.")
        return Split(images[..., None], labels.astype(int))

    return split("train"), split("t10k")


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR-10's Python version is a pickle. This one builds arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _cifar10(path: Path) -> tuple[Split, Split]:
    def batch(name: str, content: bytes) -> tuple[np.ndarray, np.ndarray]:
        with _decoding(path / name):
            if name.endswith(".bin"):
                rows = np.frombuffer(content, np.uint8).reshape(-1, 3073)
                pixels, labels = rows[:, 1:], rows[:, 0]
            elif name.endswith(".mat"):
                table = scipy.io.loadmat(io.BytesIO(content))
                pixels, labels = table["data"], table["labels"]
            else:
                table = _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load()
                pixels, labels = table[b"data"], table[b"labels"]
            return pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), np.ravel(labels).astype(int)

    def split(stem: str, wanted: str) -> Split:
        # A folder may hold several published versions of the same batches: take each batch once.
        files = {
            Path(name).stem: (name, data) for name, data in _members(path, stem + r"(\.bin|\.mat)?", wanted).items()
        }
        images, labels = zip(*(batch(*file) for file in files.values()), strict=True)
        return Split(np.concatenate(images), np.concatenate(labels))

    return split(r"data_batch_\d", "data_batch_1"), split("test_batch", "test_batch")


def _svhn(path: Path) -> tuple[Split, Split]:
    def split(prefix: str) -> Split:
        name, content = _members(path, rf"{prefix}_32x32\.mat", f"{prefix}_32x32.mat").popitem()
        with _decoding(path / name):
            table = scipy.io.loadmat(io.BytesIO(content))
            return Split(table["X"].transpose(3, 0, 1, 2), table["y"].ravel().astype(int) % 10)  # 10 is the digit 0

    return split("train"), split("test")


def _image_folders(path: Path, order: ClassOrder) -> tuple[Split, Split]:
    def decode(split: str) -> dict[str, Image.Image]:
        pattern = rf"{split}/[^/]+/[^/]+\.(jpe?g|png|bmp|gif|webp|tiff?|p[gp]m)"
        pictures = {}
        for name, content in _members(path, pattern, f"{split}/<class>/<image> files").items():
            with _decoding(path / name):
                pictures[name] = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        return pictures

    train, test = decode("train"), decode("test")
    classes = order.of({PurePosixPath(name).parent.name for name in train})
    size = next(iter(train.values())).size
    mode = "L" if all(picture.mode in ("1", "L", "LA") for picture in [*train.values(), *test.values()]) else "RGB"

    def split(pictures: dict[str, Image.Image]) -> Split:
        for name, picture in pictures.items():
            if picture.size != size:
                raise InputError(f"{path / name}: its size is {picture.size}, others' {size}. Resize them to one.")
            if picture.mode.startswith(("I", "F")):
                raise InputError(f"{path / name}: has more than 8 bits per channel. Convert it to 8.")
            if PurePosixPath(name).parent.name not in classes:
                raise InputError(f"{path / name}: its class has no training images. Add some, or remove the class.")
        images = np.stack([np.atleast_3d(np.asarray(picture.convert(mode))) for picture in pictures.values()])
        return Split(images, np.array([classes.index(PurePosixPath(name).parent.name) for name in pictures]))

    return split(train), split(test)


_READERS: dict[str, Callable[[Path], tuple[Split, Split]]] = {
    "fashion_mnist": _fashion_mnist,
    "cifar10": _cifar10,
    "svhn": _svhn,
}
