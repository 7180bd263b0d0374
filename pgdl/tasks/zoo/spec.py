"""The TOML file that describes a task to train."""

import itertools
import math
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Strict, ValidationError
from pydantic import create_model as create_schema

from pgdl_ingestion.files import InputError, require_content

MAX_SPEC_BYTES = 2**20
MAX_MODELS = 4096


def _between(low: float, high: float) -> AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"must lie between {low} and {high}, not {value!r}")
        return value

    return AfterValidator(check)


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must be a list of different values")
    return values


_Whole = Annotated[int, Strict(), BeforeValidator(lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)]
_Number = Annotated[float, Strict()]
_Flag = Annotated[bool, Strict()]


@dataclass(frozen=True)
class DataSpec:
    format: Literal["fashion_mnist", "cifar10", "svhn", "images"]
    path: str
    train_size: Annotated[_Whole, _between(0, 10**8)] = 0  # 0 takes every image
    scale: Literal["unit", "standardised", "raw"] = "unit"
    classes: Annotated[list[Annotated[_Whole, _between(0, 10**6)]], AfterValidator(_distinct)] = field(
        default_factory=list
    )
    turns: Annotated[list[Annotated[_Whole, _between(0, 3)]], AfterValidator(_distinct)] = field(default_factory=list)
    test_shards: _Flag = False
    credit: str = ""
    flatten: _Flag = False
    class_order: Literal["natural", "text"] | None = None


@dataclass(frozen=True)
class Recipe:
    """How one model is built and trained. Any field can be a hyperparameter."""

    architecture: Literal["vgg", "nin", "conv", "resnet", "mlp"] = "vgg"
    width: Annotated[_Whole, _between(1, 4096)] = 32
    blocks: Annotated[_Whole, _between(1, 12)] = 2
    batch_norm: _Flag = False
    dropout: Annotated[_Number, _between(0, 0.99)] = 0.0
    head: Literal["dense", "linear", "average"] = "dense"
    dense_width: Annotated[_Whole, _between(1, 16384)] = 64
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Annotated[_Number, _between(1e-9, 100)] = 0.002
    weight_decay: Annotated[_Number, _between(0, 1000)] = 0.0
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: Annotated[_Whole, _between(1, 2**20)] = 64
    epochs: Annotated[_Whole, _between(1, 10**6)] = 50
    stop_accuracy: Annotated[_Number, _between(0, 1)] = 0.0  # 0 trains for all epochs
    flip: _Flag = False
    crop: Annotated[_Whole, _between(0, 1024)] = 0


@dataclass(frozen=True)
class ZooSpec:
    name: str
    seed: int
    data: DataSpec
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    seeds: int = 1

    def recipes(self) -> list[Recipe]:
        """A model's id is its position: the whole grid with its first seed, then with its second, and so on."""
        return recipes_of(self.fixed, self.grid, self.seeds)

    def seed_of(self, number: int) -> int:
        """Two runs of a setting never share one, even where a change to the grid has renumbered the first."""
        repeat, cell = divmod(number, math.prod(map(len, self.grid.values())))
        return self.seed + cell + MAX_MODELS * repeat


def recipes_of(fixed: dict[str, Any], grid: dict[str, list[Any]], seeds: int) -> list[Recipe]:
    cells = [Recipe(**fixed, **dict(zip(grid, cell, strict=True))) for cell in itertools.product(*grid.values())]
    return cells * seeds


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
    try:
        parsed = _schema().model_validate({"name": default_name, "fixed": {}, "grid": {}, **document})
    except ValidationError as error:
        raise InputError(_in_words(error.errors()[0])) from None
    if not parsed.name.isprintable() or not re.fullmatch(r"\w[^/\\]{0,99}", parsed.name):
        raise InputError(f"the name {parsed.name!r} cannot be a folder; start it with a letter, and use no slash")
    # In the file's order, which numbers the models.
    fixed, grid = (
        {key: getattr(getattr(parsed, title), key) for key in document.get(title, {})} for title in ("fixed", "grid")
    )
    if both := sorted(set(fixed) & set(grid)):
        raise InputError(f"{both[0]} stands in both [fixed] and [grid]; keep one")
    if not grid or math.prod(map(len, grid.values())) * parsed.seeds > MAX_MODELS:
        raise InputError(f"[grid] must list values that make 1 to {MAX_MODELS} models, counting every seed")
    spec = ZooSpec(parsed.name, parsed.seed, parsed.data, fixed, grid, parsed.seeds)
    for recipe in spec.recipes():
        if recipe.architecture == "mlp" and recipe.head == "average":
            raise InputError('an mlp has nothing to pool; give it the head "dense" or "linear"')
        if spec.data.flatten and (recipe.architecture != "mlp" or recipe.flip or recipe.crop):
            raise InputError('with flatten, the examples are vectors; use architecture = "mlp", and no flip or crop')
    return spec


def _schema() -> Any:
    strict = ConfigDict(extra="forbid")
    kinds = get_type_hints(Recipe, include_extras=True)
    fixed: Any = {key: (kind, None) for key, kind in kinds.items()}
    grid: Any = {key: (Annotated[list[kind], AfterValidator(_distinct)], None) for key, kind in kinds.items()}  # type: ignore[valid-type]
    return create_schema(
        "spec",
        __config__=strict,
        name=str,
        seed=(Annotated[_Whole, _between(0, 2**31 - 1)], 0),
        seeds=(Annotated[_Whole, _between(1, MAX_MODELS)], 1),
        data=DataSpec,
        fixed=create_schema("fixed", __config__=strict, **fixed),
        grid=create_schema("grid", __config__=strict, **grid),
    )


def _in_words(fault: Any) -> str:
    *tables, key = (part for part in fault["loc"] if isinstance(part, str))
    where = f"[{tables[0]}]" if tables else "the spec"
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        known = get_type_hints({"[data]": DataSpec, "the spec": ZooSpec}.get(where, Recipe))
        return f"{where} has the unknown key {key!r}; the keys are {', '.join(known)}"
    if fault["type"] == "missing":
        return f"{where} needs the key {key}"
    if fault["type"] == "value_error":
        return f"in {where}, {key} {fault['ctx']['error']}"
    wanted = {"int_type": "a whole number", "model_type": "a table", "dataclass_type": "a table"}.get(fault["type"])
    return (
        f"in {where}, {key} must be {wanted or fault['msg'].removeprefix('Input should be ')}, not {fault['input']!r}"
    )
