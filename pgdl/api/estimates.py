"""A model's test accuracy, from its training data alone."""

import warnings
from typing import Any, NamedTuple

from pgdl.submissions.catalogue import ESTIMATE

# The 5th and 95th percentiles of the true accuracy minus the estimate, on left-out tasks. See docs/gap_estimate.md.
_BELOW, _ABOVE = 0.059, 0.061
_MOST_IMAGES = 3000  # in those tasks


class AccuracyEstimate(NamedTuple):
    """All are fractions. `low` and `high` bound the test accuracy."""

    train_accuracy: float
    gap: float
    test_accuracy: float
    low: float
    high: float


def estimate_accuracy(model: Any, train_data: Any, **settings: Any) -> AccuracyEstimate:
    """Takes what `measure` takes, and the settings of `gap_estimate`. Give all the data, without augmentation.

    The range held nine in ten models of small image tasks that were left out of tuning. It is no guarantee.
    """
    train_accuracy, gap, images, cautions = _accuracy_and_gap(model, train_data, settings)
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    test, low, high = (min(max(train_accuracy - gap + offset, 0.0), 1.0) for offset in (0, -_BELOW, _ABOVE))
    if not 0 < images <= _MOST_IMAGES:
        high = max(high, train_accuracy)
        warnings.warn(
            f"The usual range is for sets of up to {_MOST_IMAGES:,} images. On larger ones the estimate has been 11 "
            "points too low, and other inputs are barely tested, so this range reaches the training accuracy.",
            stacklevel=2,
        )
    return AccuracyEstimate(train_accuracy, train_accuracy - test, test, low, high)


def _accuracy_and_gap(model: Any, data: Any, settings: dict[str, Any]) -> tuple[float, float, int, list[str]]:
    """Also the number of training images, which is 0 for other inputs, and what to warn of."""
    from pgdl.models.measuring import Subject

    subject = Subject(model, data)
    gap, examples = subject.value(ESTIMATE, settings), subject.opened.examples
    images = len(examples.labels) if examples.kind == "images" else 0
    return 1 - subject.value("train_error", {}), gap, images, list(subject.cautions)
