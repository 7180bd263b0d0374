"""One spelling for a column's name, and for a cell's text."""

import re
import unicodedata


def plain(name: str) -> str:
    """`Metrics.Train Acc (%)`, `user_attrs_train_acc` and `trainAcc` are all train_acc."""
    name = without_prefix(name)
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).casefold()).strip("_")


def without_prefix(name: str) -> str:
    """Without an experiment tracker's."""
    return re.sub(r"(?i)^((metrics|params|summary|config)[./:]|(params|user_attrs)_(?=.))", "", name)


def plain_text(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")
