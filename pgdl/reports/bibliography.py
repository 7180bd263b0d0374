"""A comparison's references.bib: pgdl itself, and the entries of our own references.bib that it cites."""

import re
from collections.abc import Iterable
from pathlib import Path

_PGDL = """@misc{pgdl,
  key = {pgdl},
  title = {{pgdl: a harness for predicting generalization}},
  note = {Version %s},
}
"""


def entries() -> dict[str, str]:
    text = Path(__file__).with_name("references.bib").read_text(encoding="utf-8")
    return {found[1]: found[0] for found in re.finditer(r"(?ms)^@\w+\{(\w+),.*?^\}\n", text)}


def bibliography(keys: Iterable[str], version: str) -> str:
    return "\n".join([_PGDL % version, *map(entries().__getitem__, dict.fromkeys(keys))])
