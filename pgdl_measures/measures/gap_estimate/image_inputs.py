"""The images that gap_estimate shows to each of a task's models in place of a test set."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np

from pgdl_measures.data import rows
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.symmetry import in_symmetric_class
from pgdl_measures.measures.gap_estimate import perturbations
from pgdl_measures.measures.gap_estimate.distances import among_images
from pgdl_measures.measures.gap_estimate.kernel_surrogate import PROBES, KernelSurrogate
from pgdl_measures.measures.gap_estimate.label_model import LabelModel
from pgdl_measures.measures.gap_estimate.sample import MOST_EXAMPLES, Sample
from pgdl_measures.sampling import per_task

FAINT = "faint image"
NOISY = "noisy overlay"  # the one kind that needs a backward pass
MIRRORED = "mirrored"  # and nothing else: it only shows whether the model was trained with flips
DENSE = 0.004  # directions per training image, up to which adding a faint second image makes an example look new

_KINDS: dict[str, Callable[..., np.ndarray]] = {
    FAINT: perturbations.add_faint_image,
    "shifted": perturbations.shifted,
    "overlay": perturbations.overlay,
    "summed": perturbations.summed,
    "subtracted": perturbations.subtracted,
    "recoloured": perturbations.recoloured,
    "relit": perturbations.relit,
    "patchwork": perturbations.patchwork,
    NOISY: perturbations.overlay,
}
_SHARES = len(_KINDS) + 3  # with two for the backward pass, and the mirrored images
_ROUND_BYTES = 2**27  # a perturbation needs about ten times as much while it is made
_LEAST_ROUND = 16
_LABELS_CHECKED = 2048
_LEAST_WRONG_SHARE = 0.06  # clean data can seem to have so many


class ImageInputs:
    """`inputs` are training examples, and `probes` belong to no class.

    `wrong_share` of the labels seem to be drawn at random. `label_model` is of the first examples.
    """

    def __init__(self, examples: TrainingSet, passes: int, mirror: bool, seed: int, training_size: int) -> None:
        sample, rng, most = Sample(examples, seed, training_size), np.random.RandomState(seed), _round_size(examples)
        count = min(len(sample.labels), most, passes // 4)
        inputs, self.labels = np.empty((count, *examples.shape), examples.dtype), sample.labels[:count]
        classes, places = np.unique(sample.labels, return_inverse=True)
        sums = np.zeros((len(classes), *examples.shape))
        for where, chunk in sample.chunks(examples):
            inputs[where[where < count]] = chunk[where < count]
            for place in np.unique(places[where]):
                sums[place] += chunk[places[where] == place].sum(axis=0, dtype=np.float64)
        means = (sums / np.bincount(places).reshape(-1, 1, 1, 1)).astype(np.float32)
        symmetric = in_symmetric_class(sample.points, sample.labels)[:count] if mirror else np.zeros(count, bool)

        self.label_model = LabelModel(among_images(sample.points[:_LABELS_CHECKED]), sample.labels[:_LABELS_CHECKED])
        self.wrong_share = self.label_model.wrong_share * (self.label_model.wrong_share > _LEAST_WRONG_SHARE)
        self.training_size, self.sparsity = sample.training_size, sample.directions() / sample.training_size
        left, kinds = passes - count - PROBES, [FAINT]
        if self.sparsity > DENSE or self.wrong_share:
            kinds = [*_KINDS, *[MIRRORED] * bool(symmetric.mean() > 1 / 2)]
        per_kind = left // _SHARES if len(kinds) > 1 else min(left, 2 * MOST_EXAMPLES)
        self.perturbed = PerturbedImages(examples, inputs, places[:count], means, symmetric, kinds, per_kind, seed)

        first, second = (inputs[rng.randint(count, size=min(PROBES, most))] for _ in range(2))
        probes = np.clip(inputs.mean(axis=0) + (first - second) * np.float32(0.5**0.5), *self.perturbed.range)
        self.surrogate = KernelSurrogate(sample.points[:count], sample.shrunk(probes))
        self.inputs, self.probes = map(examples.on_device, (inputs, probes))


class PerturbedImages:
    """Every kind has `rounds` rounds, and each round perturbs the images at `sources`."""

    def __init__(
        self,
        examples: TrainingSet,
        images: np.ndarray,
        classes: np.ndarray,
        means: np.ndarray,
        symmetric: np.ndarray,
        kinds: list[str],
        per_kind: int,
        seed: int,
    ) -> None:
        """`classes` are the images' places among `means`."""
        self._images, self._classes, self._means, self._symmetric, self._seed = images, classes, means, symmetric, seed
        self.sources = np.arange(min(per_kind, _round_size(examples))) % len(images)
        self.rounds = per_kind // len(self.sources)
        channels = images.reshape(-1, images.shape[-1]).T.copy()  # NumPy is slow along a short last axis
        self.range = [np.broadcast_to(end, images.shape[1:]).copy() for end in (channels.min(1), channels.max(1))]
        self.deviations = channels.std(axis=1, dtype=np.float64)
        self.kinds = kinds
        self._kept = {
            kind: [rows.counted(examples.on_device(own)) for own in self._generate(kind)]
            for kind in (self.kinds if rows.has_room(len(self.kinds) * per_kind * images[0].nbytes) else ())
        }

    def of(self, kind: str) -> Iterator[Any]:
        return iter(self._kept[kind]) if self._kept else self._generate(kind)

    def _generate(self, kind: str) -> Iterator[np.ndarray]:
        rng, classes = np.random.RandomState([self._seed, self.kinds.index(kind)]), self._classes[self.sources]
        starts, means = self._images[self.sources], self._means[classes]
        for row in np.flatnonzero(self._symmetric[self.sources]):
            starts[row], means[row] = starts[row, :, ::-1], means[row, :, ::-1]
        # Each repetition of the sample is mixed within itself, so that no example meets its own copy.
        groups = classes + len(self._means) * (np.arange(len(classes)) // len(self._images))
        for _ in range(self.rounds):
            yield starts if kind == MIRRORED else np.clip(_KINDS[kind](rng, starts, groups, means), *self.range)


def _round_size(examples: TrainingSet) -> int:
    return max(_ROUND_BYTES // rows.row_bytes(examples.shape), _LEAST_ROUND)


@per_task
def task_inputs(examples: TrainingSet, passes: int, mirror: bool, seed: int, training_size: int) -> ImageInputs:
    return ImageInputs(examples, passes, mirror, seed, training_size)
