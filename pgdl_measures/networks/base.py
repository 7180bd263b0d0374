"""What a measure may ask of a model. Answers are NumPy arrays."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

import numpy as np

from pgdl_measures.data.examples import IMAGES, TrainingSet
from pgdl_measures.data.layouts import Layout, Tokens
from pgdl_measures.data.rows import Rows
from pgdl_measures.networks.layers import Layer, next_bottleneck

MOMENTS, VALUES, GRADIENTS = "moments", "values", "gradients"
SEVERAL_FIELDS = "this measure varies one input, and the model takes several fields"
NO_SECOND_DERIVATIVES = (
    "this measure needs second derivatives, which the framework lacks for one of the model's steps, such as a resize "
    "or a custom gradient. Move that step out of the model"
)
FAR_BELOW = -1e30  # any logit

_BATCH_SIZE = 128


class Unsupported(ValueError):
    """The measure is not defined for this kind of model or of data. `pgdl compare` then skips it."""


class Gradients(NamedTuple):
    """For one batch. All but the logits are of the layers that were asked for, side by side, and leave out padding."""

    logits: np.ndarray
    energies: np.ndarray  # [examples, channels]: the margin's squared gradient, summed over the places
    means: Any = None  # [examples, channels], with MOMENTS: of the activations, over the places
    variances: Any = None
    values: Any = None  # [examples, features], with VALUES or GRADIENTS: the activations, or their gradient

    @property
    def norms(self) -> np.ndarray:
        return np.sqrt(self.energies.sum(axis=1))


class Affine(NamedTuple):
    """A linear layer, scalings such as a batch norm, or the first with the second folded into it."""

    layer: Any  # only the network reads these two
    norm: Any
    kernels: list[np.ndarray]  # each [inputs, outputs], in Keras's order of entries. For scalings alone, their scale
    biases: list[np.ndarray]
    groups: int = 1  # the first kernel's columns form so many blocks, which read different channels
    window: tuple[int, ...] = ()  # of a convolution: the first kernel's rows run over its places, then the channels


class Reading(NamedTuple):
    """What the first linear layer takes, which shows what kind of data the model expects."""

    places: int  # axes, beside the channels: 2 for images
    channels: int
    is_convolution: bool
    channels_at: str | None  # in the model's input, unless its axes are rearranged on the way


class Loss:
    """The mean cross-entropy, as a function of the trainable weights. The model keeps its own.

    It is the softplus of the rivals' lead, since 1 - p would round to 0 for an example that is well fitted.
    """

    weights: np.ndarray  # as one vector, in the framework's order

    def with_gradient(self, inputs: Any, labels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        raise NotImplementedError

    def hessian(self, inputs: Any, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """At the model's own weights, as a function that multiplies a vector by it. It may hold a batch's graph."""
        raise NotImplementedError


class Network:
    """A model as it is, in inference mode. Inputs are arrays, `Rows`, or what `TrainingSet.kept` made of them."""

    description = "this model"
    layout = Layout()
    has_gradients = True
    takes_whole_numbers = False  # and not as tokens, so that nothing lies between two inputs
    has_fields = False  # several, which an input holds side by side
    dtype: Any = np.float32  # the widest in which it takes inputs
    may_be_refitted = False
    predicts_by_its_logits = False  # as its own `predict` has shown
    used_on_all_data: Callable[[Any], set[str]]  # from the network, the names of its weights that some example needs
    is_shifted = False  # it gives log-probabilities, and nothing beneath them shows
    _has_right_slopes = False

    def in_use(self) -> ContextManager[Any]:
        """Inference mode, which any call enters by itself. Around many calls, it spares them that."""
        return contextlib.nullcontext()

    def logits(self, inputs: Any) -> np.ndarray:
        """[examples, classes]: beneath any final softmax or sigmoid, and with two classes for a single output."""
        raise NotImplementedError

    @property
    def layers(self) -> Sequence[Layer]:
        """Up to the logits. For tokens, they start after the embedding, whose output is position 0."""
        raise self.lacking("hidden layers")

    @property
    def reading(self) -> Reading | None:
        return None

    def activations(self, inputs: Any, positions: Sequence[int], pool: int = 1) -> np.ndarray:
        """[examples, features]. Those that are images are first max-pooled, with this window and stride."""
        raise self.lacking("hidden layers")

    def gradients(self, inputs: Any, labels: np.ndarray, position: int = 0) -> np.ndarray:
        """Of each example's margin: shaped like the inputs, or for a layer or for tokens like the `activations`."""
        batches = self.gradient_statistics(inputs, np.asarray(labels), [position], _BATCH_SIZE, GRADIENTS)
        found = np.concatenate([batch.values for batch in batches])
        return found if position or isinstance(self.layout, Tokens) else found.reshape(inputs.shape)

    def gradient_statistics(
        self, inputs: Any, labels: np.ndarray, positions: Sequence[int], batch_size: int, keep: str = ""
    ) -> Iterator[Gradients]:
        """Batch by batch. `keep` is MOMENTS, VALUES or GRADIENTS."""
        raise self.lacking("gradients")

    def jacobian_squares(self, inputs: Any, batch_size: int) -> float:
        """The sum over the examples of: the mean over layers of the mean squared entry of d logits / d (its input)."""
        raise self.lacking("gradients")

    def derivatives(self, inputs: Any, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and their slopes [examples, classes, directions]. Each direction is shaped like an input.

        A backward pass is linear in its start, so its own backward pass gives a direction's slopes for all classes.
        """
        require_points(self)
        logits, slopes = self._derivatives(inputs, directions)
        if not self._has_right_slopes:  # a framework may pass in silence over a step that it cannot differentiate twice
            rows = np.arange(min(len(logits), 4))
            second, first = np.argsort(logits[rows])[:, -2:].T
            gradients = self.gradients(inputs[: len(rows)], first).reshape(len(rows), -1)
            expected = gradients @ directions.reshape(len(directions), -1).T
            errors = np.abs(slopes[rows, first] - slopes[rows, second] - expected).max(axis=1)
            rounding = 1e-5 * np.abs(gradients).sum(axis=1) * np.abs(directions).max()
            if np.median(errors - rounding) > 0.05 * np.median(np.abs(expected).max(axis=1)):
                raise Unsupported(NO_SECOND_DERIVATIVES)
            self._has_right_slopes = True
        return logits, slopes

    def _derivatives(self, inputs: Any, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise self.lacking("gradients")

    def loss(self, normalise_logits: bool = False) -> Loss:
        """With `normalise_logits`, each example's are centred and scaled to unit length."""
        raise self.lacking("gradients")

    def mixed_logits(self, inputs: Any, partners: Any, shares: np.ndarray, position: int = 0) -> np.ndarray:
        """Where each input's activations at `position` take in that share of its partner's."""
        if position and isinstance(self.layout, Tokens):
            raise Unsupported("this measure mixes hidden layers, and two texts differ in their padding")
        if position:
            return self._mixed_inside(inputs, partners, shares, position)
        each = shares.reshape(-1, *[1] * (len(inputs.shape) - 1))
        mixed = Rows(len(each), inputs.shape[1:], lambda at: blend(inputs[at], partners[at], each[at]), inputs.dtype)
        return self.logits(mixed)

    def _mixed_inside(self, inputs: Any, partners: Any, shares: np.ndarray, position: int) -> np.ndarray:
        raise self.lacking("hidden layers")

    def weights(self, trainable_only: bool = False, initial: bool = False) -> list[np.ndarray]:
        """All, with batch norm's running statistics. With `initial`, the same before training."""
        raise self.lacking("weights")

    def checksum(self) -> int:
        """Of the weights, as they are stored."""
        raise self.lacking("weights")

    def affine_maps(self, fold: bool = True, initial: bool = False) -> list[Affine]:
        """In the order of `layers`, and once for a shared layer. Without `fold`, every batch norm stands alone."""
        raise self.lacking("weights")

    def kernel_sizes(self) -> list[int]:
        return [kernel.size for affine in self.affine_maps() if affine.layer is not None for kernel in affine.kernels]

    def other_weights(self, from_ones: bool = False) -> ContextManager[Callable[[Sequence[Affine], Any], np.ndarray]]:
        """Gives `logits_with(maps, inputs)`, for altered copies of `affine_maps`, each time the same ones.

        With `from_ones`, inputs of ones are still ones after any preprocessing inside the model.
        """
        raise self.lacking("weights")

    def embed(self, ids: np.ndarray) -> np.ndarray:
        """[..., features], for a network whose layout is `Tokens`."""
        raise self.lacking("token embeddings")

    def refitted_classes(self, examples: TrainingSet, fitted: np.ndarray, asked: np.ndarray, seed: int) -> Any:
        """What a new model like this one predicts at `asked`, if trained at `fitted`. None if that cannot be done."""
        return None

    def lacking(self, what: str) -> Unsupported:
        return Unsupported(f"this measure needs the model's {what}, which {self.description} does not show")


def blend(own: Any, other: Any, share: Any) -> Any:
    return own + share * (other - own)


def require_trainable(weights: Sequence[Any], is_coarse: bool) -> None:
    if is_coarse:
        raise Unsupported("this measure moves the weights by less than the model's precision. Give it in float32")
    if not weights:
        raise Unsupported("this measure varies the trainable weights, and the model has none. Unfreeze them")


def require_smooth(network: Network) -> None:
    """A blend of two whole numbers would be cut down to a third, unrelated one."""
    if network.takes_whole_numbers and network.has_fields:
        raise Unsupported(SEVERAL_FIELDS)
    if network.takes_whole_numbers:
        raise Unsupported(
            "this measure varies the inputs smoothly, and the model takes whole numbers that are not one embedding's "
            'tokens. If they are quantities, give the model a float input, or say pgdl.Examples(data, kind="vectors")'
        )


def require_points(network: Network) -> None:
    require_smooth(network)
    if isinstance(network.layout, Tokens):
        raise Unsupported("this measure moves all inputs in the same directions, and tokens cannot be moved so")


def require_unshifted(network: Network) -> None:
    if network.is_shifted:
        raise Unsupported("this measure needs logits, and the model makes log-probabilities out of no logits that show")


def require_images(network: Network, examples: TrainingSet, measure: str) -> None:
    kind = "tokens" if isinstance(network.layout, Tokens) else examples.kind
    if kind != IMAGES:
        raise Unsupported(f"{measure} needs images, and the inputs are {kind}")
    require_smooth(network)


def require_linear(found: Any) -> None:
    if not found:
        raise Unsupported("this measure needs a model with a convolution or a dense layer")


def first_layer_output(network: Network) -> int:
    """Its position, or the next that no branch bypasses."""
    linear = [index for index, layer in enumerate(network.layers) if layer.is_linear]
    require_linear(linear)
    return next_bottleneck(network.layers, linear[0] + 1)


def second_layer_input(network: Network) -> int:
    """Its position, or the next that no branch bypasses. The first layer's activation comes before it."""
    first = first_layer_output(network)
    later = [layer for layer in network.layers[first:] if layer.is_linear]
    if not later:
        raise Unsupported("this measure needs a model with two linear layers in a row")
    return next_bottleneck(network.layers, max(first, *later[0].sources))


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The true class's logit minus the best other logit."""
    is_true = np.arange(logits.shape[-1]) == labels[:, None]
    return np.where(is_true, logits, 0).sum(-1) - np.where(is_true, -np.inf, logits).max(-1)


def normalised_margins_of(found: Gradients, labels: np.ndarray) -> np.ndarray:
    return margins(found.logits, labels) / (found.norms + 1e-6)  # a dead network has no gradient
