"""A model's test accuracy, from its training data alone."""

import warnings
from typing import Any, NamedTuple, cast

from pgdl.submissions.catalogue import ESTIMATE, measure_module

# So many uncertainties to either side hold 95% of the models that were tuned on. See docs/gap_estimate.md.
RANGE_FACTOR = 1.35


class AccuracyEstimate(NamedTuple):
    """All are fractions. `low` and `high` bound the test accuracy."""

    train_accuracy: float
    gap: float
    test_accuracy: float
    low: float
    high: float


def estimate_accuracy(model: Any, train_data: Any, **settings: Any) -> AccuracyEstimate:
    """Estimate a classifier's test accuracy from its training data alone.

    Parameters
    ----------
    model : object
        A PyTorch module, a Keras model, a fitted scikit-learn classifier, or a function from a batch to logits or
        probabilities. It is left as it was.
    train_data : object
        The training data without augmentation, in any form that `measure` takes.
    **settings
        Those of `gap_estimate`. If you pass only a part of the training set, give the size of the whole as
        `training_size`.

    Returns
    -------
    AccuracyEstimate
        The fractions `train_accuracy`, `gap`, `test_accuracy`, `low` and `high`. The range from `low` to `high` is
        meant to hold for nine in ten models, and is no guarantee.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import LogisticRegression
    >>> x, y = load_digits(return_X_y=True)
    >>> model = LogisticRegression().fit(x[::2] / 16, y[::2])
    >>> found = pgdl.estimate_accuracy(model, (x[::2] / 16, y[::2]))
    >>> round(found.train_accuracy, 2), found.low < found.test_accuracy < found.high
    (0.99, True)
    """
    from pgdl.studies.measuring import ModelAndData, finite_value

    pair = ModelAndData(model, train_data)
    gap, uncertainty, open_end = pair.result(ESTIMATE, measure_module(ESTIMATE).estimate, settings)
    finite_value(ESTIMATE, gap)
    train_accuracy, cautions = 1 - cast(float, pair.value("train_error", {})), list(pair.cautions)
    radius = RANGE_FACTOR * uncertainty
    if abs(open_end - gap) > radius:
        cautions.append(
            f"The gap may be anything from {min(gap, open_end):.2f} to {max(gap, open_end):.2f}, so the range is wide: "
            "the model is unlike a kernel regression on these examples. It may be pretrained, be made of trees, or "
            "have been trained on more of them. In the last case, give training_size."
        )
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    gaps = gap, max(gap + radius, open_end), min(gap - radius, open_end)
    test, low, high = (min(max(train_accuracy - own, 0.0), 1.0) for own in gaps)
    return AccuracyEstimate(train_accuracy, train_accuracy - test, test, low, high)
