"""One spelling for a column's name."""

import re


def plain(name: str) -> str:
    """`Metrics.Train Acc (%)` and `trainAcc` are both train_acc."""
    name = re.sub(r"(?i)^(metrics|params|summary|config)[./:]", "", name)
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).casefold()).strip("_")
