"""A small text task that needs no download: which package of Python's standard library is a docstring's line from?"""

import ast
import random
import re
import sysconfig
import zlib
from functools import cache
from pathlib import Path
from typing import Any

PACKAGES = ("asyncio", "email", "logging", "unittest", "multiprocessing")
VOCABULARY = 2000
_PER_PACKAGE = 300


def tokenize(line: str) -> list[int]:
    """0 is left for padding."""
    return [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in re.findall("[a-z]+", line.lower())][:16]


def lines_of(package: str) -> list[str]:
    files = Path(sysconfig.get_path("stdlib"), package).glob("*.py")
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
    docstrings = [ast.get_docstring(node) or "" for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return sorted({line for docstring in docstrings for line in docstring.splitlines() if len(tokenize(line)) > 4})


@cache
def splits() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The training and the test examples, each with input_ids and a label."""
    rng = random.Random(0)
    examples = [
        {"input_ids": tokenize(line), "label": label}
        for label, lines in enumerate(map(lines_of, PACKAGES))
        for line in rng.sample(lines, min(len(lines), _PER_PACKAGE))
    ]
    rng.shuffle(examples)
    return examples[::2], examples[1::2]
