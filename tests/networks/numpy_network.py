"""A `Network` in plain NumPy, for a stack of dense layers with tanh between them. It needs no framework."""

import contextlib

import numpy as np

from pgdl_measures.data.examples import TrainingSet, kind_of_shape
from pgdl_measures.networks.base import GRADIENTS, MOMENTS, VALUES, Affine, Gradients, Loss, Network
from pgdl_measures.networks.layers import Layer


class ArrayTrainingSet(TrainingSet):
    def __init__(self, inputs, labels):
        self._inputs, self.labels, self.work = np.float32(inputs), np.int64(labels), {}
        self.shape = self._inputs.shape[1:]
        self.kind = kind_of_shape(self.shape)

    def chunks(self, indices):
        yield self._inputs[indices]


class NumpyNetwork(Network):
    """Its layers are a flatten, then dense, tanh, dense and so on. `pairs` has each dense layer's kernel and bias."""

    def __init__(self, pairs, initial=None):
        self._pairs, self._initial = pairs, initial

    @property
    def layers(self):
        return [Layer((index,), index % 2 == 1) for index in range(2 * len(self._pairs))]

    def _values(self, inputs, pairs=None):
        values = [np.float64(inputs[:])]
        for index, (kernel, bias) in enumerate(pairs or self._pairs):
            values.append(np.tanh(values[-1]) if index else values[0].reshape(len(values[0]), -1))
            values.append(values[-1] @ kernel + bias)
        return values

    def _backward(self, values, of_logits):
        found = [of_logits]
        for index in reversed(range(len(self._pairs))):
            found.append(found[-1] @ self._pairs[index][0].T)
            found.append(found[-1] * (1 - values[2 * index + 1] ** 2) if index else found[-1].reshape(values[0].shape))
        return found[::-1]

    def logits(self, inputs):
        return self._values(inputs)[-1]

    def activations(self, inputs, positions, pool=1):
        return np.hstack([self._values(inputs)[position] for position in positions])

    def gradient_statistics(self, inputs, labels, positions, batch_size, keep=""):
        for start in range(0, len(labels), batch_size):
            values, own = self._values(inputs[start : start + batch_size]), labels[start : start + batch_size]
            true = np.eye(values[-1].shape[1])[own]
            rival = np.eye(true.shape[1])[np.where(true, -np.inf, values[-1]).argmax(1)]
            gradients, chosen = (
                [arrays[position].reshape(len(own), -1, arrays[position].shape[-1]) for position in positions]
                for arrays in (self._backward(values, true - rival), values)
            )
            kept = {
                MOMENTS: {"means": [x.mean(1) for x in chosen], "variances": [x.var(1) for x in chosen]},
                VALUES: {"values": [x.reshape(len(x), -1) for x in chosen]},
                GRADIENTS: {"values": [x.reshape(len(x), -1) for x in gradients]},
            }.get(keep, {})
            energies = np.hstack([(gradient**2).sum(1) for gradient in gradients])
            yield Gradients(values[-1], energies, **{name: np.hstack(parts) for name, parts in kept.items()})

    def jacobian_squares(self, inputs, batch_size):
        values = self._values(inputs)
        rows = [self._backward(values, np.tile(row, (len(values[0]), 1)))[:-1] for row in np.eye(values[-1].shape[1])]
        return len(values[0]) * np.mean([[np.mean(gradient**2) for gradient in row] for row in rows])

    def _derivatives(self, inputs, directions):
        values = self._values(inputs)
        rows = [self._backward(values, np.tile(row, (len(inputs), 1)))[1] for row in np.eye(values[-1].shape[1])]
        return values[-1], np.stack(rows, 1) @ directions.reshape(len(directions), -1).T

    def loss(self, normalise_logits=False):
        return NumpyLoss(self._pairs, normalise_logits)

    def _mixed_inside(self, inputs, partners, shares, position):
        own, other = (self._values(each)[position] for each in (inputs, partners))
        return NumpyNetwork(self._pairs[position // 2 :]).logits(own + shares[:, None] * (other - own))

    def weights(self, trainable_only=False, initial=False):
        return [array for pair in (self._initial if initial else self._pairs) for array in pair]

    def affine_maps(self, fold=True, initial=False):
        pairs = self._initial if initial else self._pairs
        return [Affine(index, None, [kernel], [bias]) for index, (kernel, bias) in enumerate(pairs)]

    def other_weights(self, from_ones=False):
        return contextlib.nullcontext(
            lambda maps, inputs: self._values(inputs, [(own.kernels[0], own.biases[0]) for own in maps])[-1]
        )


class NumpyLoss(Loss):
    """By backpropagation, and the Hessian's products by a complex step, which is exact."""

    def __init__(self, pairs, normalise_logits):
        self._arrays, self._normalise_logits = [array for pair in pairs for array in pair], normalise_logits
        self.weights = np.concatenate([np.float64(own).ravel() for own in self._arrays])

    def with_gradient(self, inputs, labels, weights):
        parts = np.split(weights, np.cumsum([own.size for own in self._arrays]))
        parts = [part.reshape(own.shape) for part, own in zip(parts, self._arrays, strict=False)]
        network = NumpyNetwork(list(zip(parts[::2], parts[1::2], strict=True)))
        values = network._values(inputs)
        centred = values[-1] - values[-1].mean(1, keepdims=True)
        lengths = np.sqrt((centred**2).sum(1, keepdims=True)) if self._normalise_logits else 1
        logits, true = centred / lengths, np.eye(centred.shape[1])[labels]
        probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        slopes = (probabilities - true) / len(labels)
        slopes = (slopes - self._normalise_logits * logits * (logits * slopes).sum(1, keepdims=True)) / lengths
        pairs = zip(values[1::2], network._backward(values, slopes)[2::2], strict=True)
        gradient = np.concatenate([own.ravel() for x, above in pairs for own in (x.T @ above, above.sum(0))])
        return -np.log((probabilities * true).sum(1)).mean(), gradient

    def hessian(self, inputs, labels):
        return lambda own: self.with_gradient(inputs, labels, self.weights + 1e-20j * np.float64(own))[1].imag / 1e-20


class Counting(NumpyNetwork):
    """Counts its passes. One with a gradient counts as three."""

    def __init__(self, shape):
        super().__init__([(np.random.default_rng(0).normal(size=(np.prod(shape), 2)), np.zeros(2))])
        self.passes = 0

    def logits(self, inputs):
        self.passes += len(inputs)
        return super().logits(inputs)

    def gradient_statistics(self, inputs, *arguments):
        self.passes += 3 * len(inputs)
        return super().gradient_statistics(inputs, *arguments)
