"""Finds out how a model takes its inputs, by trying."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.records import Batch

Way = TypeVar("Way")


class Given(NamedTuple):
    """A few of the user's examples, and what else shows how a model takes them."""

    batch: Batch  # with the classes' numbers as its labels
    classes: int
    width: int  # of the longest example, in tokens
    kind: str | None = None  # as declared
    table: Any = None  # the source's
    fields: Fields | None = None  # if the model is to get more than the main one

    @property
    def inputs(self) -> np.ndarray:
        return self.fields.joined(self.batch) if self.fields else self.batch.inputs


def way_that_works(ways: Sequence[Way], as_given: Sequence[Way], run: Callable[[Way], np.ndarray]) -> Way:
    """The first of `ways` that gives what the examples give in their own type, as the first that runs of `as_given`."""
    faults: list[Exception] = []

    def results(tried: Sequence[Way]) -> Iterator[tuple[Way, np.ndarray]]:
        for way in tried:
            try:
                yield way, run(way)
            except Exception as error:  # the user's own code may raise any kind
                faults.append(error)

    own = next(results(as_given), None)
    found = next((way for way in results(ways) if own is None or are_close(way[1], own[1], 1e-3)), own)
    if found is None:
        raise min(faults, key=lambda error: "type" in str(error).lower())  # such a one only speaks of the way tried
    return found[0]


def are_close(found: np.ndarray, expected: np.ndarray, share: float) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=share * scale, equal_nan=True)


@contextmanager
def blaming_the_shape(shape: Any) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the user's own code may raise any kind
        cause = " ".join(str(error).split())[:200]
        if not (isinstance(error, ValueError) and cause.startswith("the model")):  # as our own messages do
            cause = f"the model does not run on inputs of the shape {shape} ({type(error).__name__}: {cause})"
        raise InputError(cause) from error
