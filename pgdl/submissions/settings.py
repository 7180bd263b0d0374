"""A measure's name and settings as text, in both directions."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pgdl_ingestion.options import parse_settings

_NEXT_SETTING = r"(?=[^\W\d]\w*=)"


def split_name(argument: str, exists: Callable[[str], bool]) -> tuple[str, str | None, dict[str, Any]]:
    """`mine[mean]:rho=1` names the variant `mean` of `mine`, with a setting."""

    def with_variant(text: str) -> tuple[str, str | None]:
        brackets = [] if exists(text) or not text.endswith("]") else [own.start() for own in re.finditer(r"\[", text)]
        return next(((text[:at], text[at + 1 : -1]) for at in reversed(brackets) if exists(text[:at])), (text, None))

    name, settings = split_settings(argument, lambda text: exists(with_variant(text)[0]))
    return *with_variant(name), settings


def variant_name(name: str, key: str | None) -> str:
    return name if key is None else f"{name}[{key}]"


def split_settings(argument: str, exists: Callable[[str], bool]) -> tuple[str, dict[str, Any]]:
    """`mine:rho=1,k=2` names `mine`, with two settings. The longest name that exists wins: paths have colons."""
    colons = [] if exists(argument) else [found.start() for found in re.finditer(f":{_NEXT_SETTING}", argument)]
    for colon in reversed(colons):
        if exists(argument[:colon]):
            return argument[:colon], parse_settings(re.split(f"[:,] *{_NEXT_SETTING}", argument[colon + 1 :]))
    return argument, {}


def setting_text(value: Any) -> str:
    """As --set would read it back."""
    plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "none", "null")
    return value if plain else json.dumps(value)


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())
