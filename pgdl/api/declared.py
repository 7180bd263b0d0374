"""What a user may say about the training data."""

from dataclasses import dataclass
from typing import Any

from pgdl_ingestion.files import InputError


@dataclass(frozen=True, eq=False)
class Examples:
    """Training data, with what its shape cannot show.

    Parameters
    ----------
    data : object
        Anything that `pgdl.measure` takes as its dataset.
    kind : {"images", "vectors", "sequences", "tokens"}, optional
        What the examples are. By default it is read from the model and the shape.
    channels : {"first", "last", "none"}, optional
        Where an example has its channel axis.
    label : str or int, optional
        The labels' column or key, if it is neither `label` nor `labels`. In a tuple of three or more, their place.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"left": [2.0, 0.0], "right": [0.0, 2.0], "side": [0, 1]})
    >>> pgdl.measure("train_error", lambda batch: batch, pgdl.Examples(frame, label="side"))
    0.0
    """

    data: Any
    kind: str | None = None
    channels: str | None = None
    label: str | int | None = None

    def __post_init__(self) -> None:
        # Not imported from pgdl_measures: beside a user's submission, that is the submission's own copy.
        choices = {"kind": ("images", "vectors", "sequences", "tokens"), "channels": ("first", "last", "none")}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"There is no {name}={getattr(self, name)!r}. Choose from: {', '.join(allowed)}.")
        if self.channels and self.kind in ("vectors", "tokens"):
            raise InputError(f"{self.kind.capitalize()} have no channels. Leave that argument out.")
