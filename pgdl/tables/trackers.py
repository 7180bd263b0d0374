"""What the exports of MLflow, Optuna, Ray Tune and Weights & Biases declare about their columns and runs."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from pgdl.tables.sheet import Sheet

UNFINISHED_STATES = {
    *("failed", "killed", "running", "scheduled"),  # MLflow's
    *("fail", "pruned", "waiting"),  # Optuna's others
    *("crashed", "pending", "preempted", "preempting"),  # those of Weights & Biases
}
_DICT_COLUMNS = ("config", "summary")
_OPTUNA_MARK = re.compile(r"(?i)number|datetime_start|(user|system)_attrs_.+")


def declared_settings(names: Collection[str]) -> list[str]:
    """Optuna's prefix counts only beside its other columns, since any table may have a `params_count`."""
    prefixes = ("params.", "config/", "config.", *["params_"] * any(map(_OPTUNA_MARK.fullmatch, names)))
    return [name for name in names if name.lower().startswith(prefixes)]


def with_dicts_opened(sheet: Sheet) -> Sheet:
    """Weights & Biases' manual exports all of a run's config in one cell, and its summary in another."""
    columns: dict[str, list[str]] = {}
    for name, cells in sheet.columns.items():
        if name not in _DICT_COLUMNS or not any(cells) or not all(cell.startswith("{") for cell in cells if cell):
            columns[name] = cells
            continue
        for run, cell in enumerate(cells):
            try:
                items = list(_items(name, ast.parse(cell or "{}", mode="eval").body))
            except (MemoryError, RecursionError, SyntaxError, ValueError):
                raise sheet.fault(f"{name} cannot be read as a dict. Export a column for each key", run) from None
            for key, text in items:
                if key not in columns:
                    columns[key] = [""] * len(cells)
                    sheet.require_width(len(columns))
                columns[key][run] = text
    return replace(sheet, columns=columns)


def _items(name: str, node: Any) -> Iterator[tuple[str, str]]:
    """Nothing is evaluated: a value is its text."""
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            yield from _items(f"{name}.{getattr(key, 'value', '')}", value)
    else:
        yield name, str(node.value).strip() if isinstance(node, ast.Constant) else ast.unparse(node)
