"""What a user may say about the training data."""

from dataclasses import dataclass
from typing import Any

from pgdl_ingestion.files import InputError


@dataclass(frozen=True, eq=False)
class Examples:
    """Training data, with what its shape cannot show: `pgdl.Examples((x, y), kind="images", channels="none")`.

    `data` is anything that `pgdl.measure` takes. `kind` is "images", "vectors", "sequences" or "tokens". `channels`
    says where an example has its channel axis: "first", "last", or "none". `label` names the labels' column or key, if
    that is neither `label` nor `labels`.
    """

    data: Any
    kind: str | None = None
    channels: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        # Not imported from pgdl_measures: beside a user's submission, that is the submission's own copy.
        choices = {"kind": ("images", "vectors", "sequences", "tokens"), "channels": ("first", "last", "none")}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"There is no {name}={getattr(self, name)!r}. Choose from: {', '.join(allowed)}.")
        if self.channels and self.kind in ("vectors", "tokens"):
            raise InputError(f"{self.kind.capitalize()} have no channels. Leave that argument out.")
