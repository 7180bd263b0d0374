"""A model's test accuracy, from its training data alone."""

import warnings
from typing import Any, NamedTuple, cast

from pgdl.submissions.catalogue import ESTIMATE, measure_module


class _Fractions(NamedTuple):
    train_accuracy: float
    gap: float
    test_accuracy: float
    low: float
    high: float


class AccuracyEstimate(_Fractions):
    """Five fractions, of which `low` and `high` bound the test accuracy, and the name of the method that gave them."""

    method = ""

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, method={self.method!r})"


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
        meant to hold for nine in ten models, and is no guarantee. `method` is "cross-validation", "mixed examples" or
        "altered images".

    Raises
    ------
    ValueError
        If the training data cannot show how good the model is, as for a pretrained text model.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import LogisticRegression
    >>> x, y = load_digits(return_X_y=True)
    >>> model = LogisticRegression().fit(x[::2] / 16, y[::2])
    >>> found = pgdl.estimate_accuracy(model, (x[::2] / 16, y[::2]))
    >>> round(found.train_accuracy, 2), found.low < found.test_accuracy < found.high, found.method
    (0.99, True, 'cross-validation')
    """
    from pgdl.studies.measuring import ModelAndData, finite_value

    pair = ModelAndData(model, train_data)
    reading = pair.result(ESTIMATE, measure_module(ESTIMATE).estimate, settings)
    finite_value(ESTIMATE, reading.gap)
    train_accuracy = 1 - cast(float, pair.value("train_error", {}))
    for caution in pair.cautions:
        warnings.warn(caution, stacklevel=2)
    gaps = reading.gap, reading.most, reading.least
    test, low, high = (min(max(train_accuracy - gap, 0.0), 1.0) for gap in gaps)
    found = AccuracyEstimate(train_accuracy, train_accuracy - test, test, low, high)
    found.method = reading.method
    return found
