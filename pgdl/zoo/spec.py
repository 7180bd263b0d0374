"""The TOML file that describes a task to train."""

import itertools
import math
import re
import tomllib
from dataclasses import MISSING, Field, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from pgdl_ingestion.files import InputError, require_content

MAX_SPEC_BYTES = 2**20
MAX_MODELS = 4096


def _one_of(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


def _between(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class DataSpec:
    format: str = field(metadata={"choices": ("fashion_mnist", "cifar10", "svhn", "images")})
    path: str
    train_size: int = _between(0, 0, 10**8)  # 0 takes every image
    scale: str = _one_of("unit", "standardised", "raw")
    classes: list[int] = field(default_factory=list, metadata={"range": (0, 10**6)})
    turns: list[int] = field(default_factory=list, metadata={"range": (0, 3)})
    test_shards: bool = False
    credit: str = ""


@dataclass(frozen=True)
class Recipe:
    """How one model is built and trained. Any field can be a hyperparameter."""

    architecture: str = _one_of("vgg", "nin", "conv")
    width: int = _between(32, 1, 4096)
    blocks: int = _between(2, 1, 12)
    batch_norm: bool = False
    dropout: float = _between(0.0, 0, 0.99)
    head: str = _one_of("dense", "linear", "average")
    dense_width: int = _between(64, 1, 16384)
    optimizer: str = _one_of("adam", "sgd")
    learning_rate: float = _between(0.002, 1e-9, 100)
    weight_decay: float = _between(0.0, 0, 1000)
    schedule: str = _one_of("cosine", "constant")
    batch_size: int = _between(64, 1, 2**20)
    epochs: int = _between(50, 1, 10**6)
    stop_accuracy: float = _between(0.0, 0, 1)  # 0 trains for all epochs
    flip: bool = False
    crop: int = _between(0, 0, 1024)


@dataclass(frozen=True)
class ZooSpec:
    name: str
    seed: int
    data: DataSpec
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]

    def recipes(self) -> list[Recipe]:
        """One per cell of the grid; a model's id is its position."""
        cells = itertools.product(*self.grid.values())
        return [Recipe(**self.fixed, **dict(zip(self.grid, cell, strict=True))) for cell in cells]


def read_spec(path: Path) -> ZooSpec:
    require_content(path)
    if path.stat().st_size > MAX_SPEC_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MB for a spec. Is it the right file?")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({error}). Correct it and save it as UTF-8.") from None
    try:
        return _parse(document, default_name=path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def _parse(document: dict[str, Any], default_name: str) -> ZooSpec:
    _refuse_unknown(document, ["name", "seed", "data", "fixed", "grid"], "the spec")
    name, seed = document.get("name", default_name), document.get("seed", 0)
    if not isinstance(name, str) or not name.isprintable() or not re.fullmatch(r"\w[^/\\]{0,99}", name):
        raise InputError(f"the name {name!r} cannot be a folder; start it with a letter, and use no slash")
    if type(seed) is not int or not 0 <= seed < 2**31:
        raise InputError("seed must be a whole number from 0 to 2147483647")

    data = _table(document, "data", DataSpec)
    for needed in fields(DataSpec):
        if needed.name not in data and needed.default is MISSING and needed.default_factory is MISSING:
            raise InputError(f"[data] needs the key {needed.name}")
    fixed, grid = _table(document, "fixed", Recipe), _table(document, "grid", Recipe, lists=True)
    if both := sorted(set(fixed) & set(grid)):
        raise InputError(f"{both[0]} stands in both [fixed] and [grid]; keep one")
    if not grid or math.prod(map(len, grid.values())) > MAX_MODELS:
        raise InputError(f"[grid] must list values that make 1 to {MAX_MODELS} models")
    return ZooSpec(name, seed, DataSpec(**data), fixed, grid)


def _table(document: dict[str, Any], title: str, schema: type[Any], lists: bool = False) -> dict[str, Any]:
    table = document.get(title, {})
    if not isinstance(table, dict):
        raise InputError(f"{title} must be a table, headed [{title}]")
    known = {item.name: item for item in fields(schema)}
    _refuse_unknown(table, list(known), f"[{title}]")
    checked = {}
    for key, value in table.items():
        kind: Any = known[key].type
        if lists or get_origin(kind) is list:
            if not isinstance(value, list) or not value or any(value.count(item) > 1 for item in value[:MAX_MODELS]):
                raise InputError(f"{key} in [{title}] must be a list of different values")
            checked[key] = [_value(known[key], kind if lists else get_args(kind)[0], item) for item in value]
        else:
            checked[key] = _value(known[key], kind, value)
    return checked


def _refuse_unknown(table: dict[str, Any], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key!r}; the keys are {', '.join(known)}")


def _value(rule: Field[Any], kind: type, value: Any) -> Any:
    if (kind is float and type(value) is int) or (kind is int and type(value) is float and value.is_integer()):
        value = kind(value)
    if type(value) is not kind:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text in quotes"}[kind]
        raise InputError(f"{rule.name} must be {wanted}, not {value!r}")
    if (choices := rule.metadata.get("choices")) and value not in choices:
        raise InputError(f"{rule.name} must be one of {', '.join(choices)}, not {value!r}")
    if (limits := rule.metadata.get("range")) and not limits[0] <= value <= limits[1]:
        raise InputError(f"{rule.name} must lie between {limits[0]} and {limits[1]}, not {value!r}")
    return value
