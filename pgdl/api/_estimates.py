"""A model's test accuracy, from its training data alone."""

from typing import Any, NamedTuple

# The 5th and 95th percentiles of the true accuracy minus the estimate, on left-out tasks. See docs/gap_estimate.md.
_BELOW, _ABOVE = 0.1, 0.1


class AccuracyEstimate(NamedTuple):
    """All are fractions. `low` and `high` bound the test accuracy."""

    train_accuracy: float
    gap: float
    test_accuracy: float
    low: float
    high: float


def estimate_accuracy(model: Any, train_data: Any, **settings: Any) -> AccuracyEstimate:
    """Takes what `measure` takes, and the settings of `gap_estimate`. Give the data without augmentation.

    The range held nine in ten models of small image tasks that were left out of tuning. It is no guarantee.
    """
    from pgdl.models._measuring import accuracy_and_gap

    train_accuracy, gap = accuracy_and_gap(model, train_data, settings)
    test, low, high = (min(max(train_accuracy - gap + offset, 0.0), 1.0) for offset in (0, -_BELOW, _ABOVE))
    return AccuracyEstimate(train_accuracy, train_accuracy - test, test, low, high)
