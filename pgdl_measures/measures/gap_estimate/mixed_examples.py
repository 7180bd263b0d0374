"""The gap on vectors, sequences and tokens: the model answers new examples, and the data says what that is worth."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.data.examples import SEQUENCES, TrainingSet
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.distances import between_texts, between_vectors, equal_weights
from pgdl_measures.measures.gap_estimate.label_model import SIGNIFICANT, LabelModel
from pgdl_measures.measures.gap_estimate.mixing import Mixed
from pgdl_measures.measures.gap_estimate.prior_knowledge import require_no_other_texts, use_of_columns
from pgdl_measures.measures.gap_estimate.reading import Reading, around, standard_error
from pgdl_measures.measures.gap_estimate.sample import Sample, allowing_for_copies, sample_size
from pgdl_measures.networks.base import Network, Unsupported
from pgdl_measures.sampling import per_task

_TRIAL_EXAMPLES = 1024  # on which distances are compared
_MOST_DOUBT = 0.25  # by which the model may be better than the label model can see
_MOST_GAIN = 0.1  # a learning curve is not trusted further


def by_mixed_examples(network: Network, examples: TrainingSet, passes: int, seed: int, training_size: int) -> Reading:
    share, layout = passes // 4, network.layout  # for the sample, the mixed examples, the columns and the delay
    if isinstance(layout, Tokens):
        require_no_other_texts(network, examples, layout)
        sample, mixed = _of_texts(examples, share, seed, training_size, layout.fields, layout.padding)
        lead, floor = 0.0, 0.03
    else:
        sample, mixed, lead = _by_used_columns(network, examples, share, seed, training_size)
        floor = 0.015
    if mixed.gain > _MOST_GAIN:
        raise Unsupported(
            f"the {len(sample.labels):,} examples that it reads teach far less than the {sample.training_size:,.0f} "
            "that the model had. Use a held-out set, or give all of them if you gave a part"
        )
    points, labels = sample.points[:share], sample.labels[:share]
    trained = np.mean(network.logits(points).argmax(axis=1) == labels)
    answers = network.logits(mixed.inputs).argmax(axis=1)
    regret = mixed.regret(answers)
    # With more examples than the label model, a model differs from it for the better too.
    accuracy = max(mixed.accuracy - regret + np.clip(regret, 0, mixed.gain), 0)

    doubt = lead * max(trained - accuracy, 0)
    if examples.kind == SEQUENCES and not isinstance(layout, Tokens):  # a delay hides a class from the label model only
        delayed = np.roll(points, max(points.shape[1] // 8, 1), axis=1)
        doubt = max(doubt, np.mean(network.logits(delayed).argmax(axis=1) == labels) - accuracy)
    if doubt > _MOST_DOUBT:
        raise Unsupported(
            f"the test accuracy may be anything from {accuracy:.2f} to {accuracy + doubt:.2f}: the model follows a "
            "pattern that likeness between the examples does not show. Use a held-out set"
        )
    radius = floor + 2 * standard_error(accuracy, len(labels)) + 0.15 * mixed.disagreement(answers) + mixed.gain
    reading = around(trained - accuracy, radius, "mixed examples")
    return allowing_for_copies(reading._replace(least=reading.least - float(doubt)), sample.counts)


def _by_used_columns(
    network: Network, examples: TrainingSet, passes: int, seed: int, training_size: int
) -> tuple[Sample, Mixed, float]:
    """Columns that do not matter blur the distances, and the model may know which do.

    The number is its lead: of all that the label model then knows, the share that it owes to the model.
    """
    sample, mixed, loss = _of_vectors(examples, passes, seed, training_size)
    use = use_of_columns(network, sample.points, passes, seed)
    if use is None:
        return sample, mixed, 0.0
    weights = use * equal_weights(sample.points, examples.categorical)
    gain = loss - _trial_loss(sample, weights, examples)
    if gain < SIGNIFICANT:
        return sample, mixed, 0.0
    measure = between_vectors(sample.points, weights, examples.categorical)
    return sample, Mixed(sample, measure, None, len(mixed.inputs), seed), gain / (gain + max(-loss, 0))


@per_task
def _of_texts(examples: TrainingSet, passes: int, seed: int, training_size: int, *layout: Any) -> tuple[Sample, Mixed]:
    sample, tokens = Sample(examples, seed, training_size), Tokens(*layout)
    count = min(sample_size(examples.shape), passes)
    return sample, Mixed(sample, between_texts(sample.points, tokens), tokens, count, seed)


@per_task
def _of_vectors(examples: TrainingSet, passes: int, seed: int, training_size: int) -> tuple[Sample, Mixed, float]:
    """With the trial loss of its distances. Columns that share a unit, as words' counts do, may be best as they are."""
    sample = Sample(examples, seed, training_size)
    choices = [equal_weights(sample.points, examples.categorical), 1.0]
    losses = [_trial_loss(sample, weights, examples) for weights in choices]
    measure = between_vectors(sample.points, choices[np.argmin(losses)], examples.categorical)
    return sample, Mixed(sample, measure, None, min(sample_size(examples.shape), passes), seed), min(losses)


def _trial_loss(sample: Sample, weights: Any, examples: TrainingSet) -> float:
    points = sample.points[:_TRIAL_EXAMPLES]
    among = between_vectors(points, weights, examples.categorical)(points)
    return LabelModel(among, sample.labels[:_TRIAL_EXAMPLES]).loss
