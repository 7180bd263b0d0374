"""The `Network` of a Keras model, of any Keras version."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.data.layouts import FIRST, LAST, Tokens
from pgdl_measures.network import BATCH_SIZE, batched, examples_per_call, logits_of
from pgdl_measures.networks.base import MOMENTS, Affine, Gradients, Network, Reading, Unsupported, require_smooth
from pgdl_measures.networks.keras import passes
from pgdl_measures.networks.keras import weights as keras_weights
from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.networks.keras.graph import Step, steps
from pgdl_measures.networks.keras.layer_kinds import has_channels_first, is_keras_own, is_linear, kernels_of, kind_of
from pgdl_measures.networks.keras.plain import Plain, plain_from
from pgdl_measures.networks.keras.recording import Recorder, calling, leaves_of
from pgdl_measures.networks.keras.tokens import intake_of
from pgdl_measures.networks.keras.tracing import OfModel
from pgdl_measures.networks.layers import Layer

_REARRANGING = ("permute", "transpose", "reshape", "lambda", "moveaxis", "swapaxes", "expanddims")


class _Traced(NamedTuple):
    """What only a trace shows."""

    steps: list[Step]
    shapes: list[tuple[Any, ...]]  # by position, without the batch
    own_kernels: set[int]


class KerasNetwork(Network):
    """A model of common layers runs as bare ops, another graph layer by layer, and any other by its own code."""

    description = "this Keras model"

    def __init__(
        self,
        model: Any,
        input_shape: Callable[[], Sequence[int]],
        fields: Sequence[str] = (),
        weights_only: bool = False,
    ) -> None:
        """`input_shape` gives one example's, as the data has it. `fields` are those of examples that are dicts."""
        self.model, self._input_shape = model, input_shape
        self._known: dict[Any, Any] = {}
        if not (model.built or weights_only or fields):  # as a new Sequential around trained parts is
            model(tf.zeros([1, *input_shape()]), training=False)
        try:
            self._graph: list[Step] | None = steps(model)
        except ValueError:
            self._graph = None
        self._recorder = None if self._graph is not None else Recorder(model)
        if not weights_only and self._plain(fold=False) is None:
            embedding, names, self.takes_whole_numbers = intake_of(model, input_shape, tuple(fields))
            if embedding is not None:
                self._graph, self._recorder = None, Recorder(model, names, embedding)
                self.layout = Tokens(tuple(fields), 0 if embedding.mask_zero else None)

    @property
    def as_a_graph(self) -> Any:
        """The model, if `steps` can read it and it takes the measures' inputs as they are."""
        return self.model if self._graph is not None and self.layout.changes_nothing else None

    def in_use(self) -> ContextManager[Any]:
        return alone_in_float32()

    def logits(self, inputs: Any) -> np.ndarray:
        inputs = self.layout.rows_for_model(inputs)
        size = examples_per_call(inputs, BATCH_SIZE, 256)
        return self._batched(logits_of, (), inputs, size=size, looks_inside=False)(inputs).numpy()

    @property
    def layers(self) -> Sequence[Layer]:
        own = self._own_kernels()
        return [
            Layer(step.sources, is_linear(step.layer, own), hasattr(step.layer, "strides")) for step in self._steps()
        ]

    @property
    def reading(self) -> Reading | None:
        calls = self._steps()
        index = next((index for index, layer in enumerate(self.layers) if layer.is_linear), None)
        if index is None:
            return None
        layer, source = calls[index].layer, calls[index].sources[0]
        at = FIRST if has_channels_first(layer) else LAST
        kinds = [kind_of(step.layer).lower().replace("_", "") or "lambda" for step in calls[:index]]
        own = None if any(word in kind for kind in kinds for word in _REARRANGING) else at
        shape = self._traced().shapes[source] if source else tuple(self._input_shape())
        return Reading(len(shape) - 1, (shape or (1,))[0 if at == FIRST else -1], hasattr(layer, "kernel_size"), own)

    def activations(self, inputs: Any, positions: Sequence[int], pool: int = 1) -> np.ndarray:
        inputs = self.layout.rows_for_model(inputs)
        return self._batched(passes.features, (self._sites(positions), pool), inputs)(inputs).numpy()

    def gradient_statistics(
        self, inputs: Any, labels: np.ndarray, positions: Sequence[int], batch_size: int, keep: str = ""
    ) -> Iterator[Gradients]:
        require_smooth(self)
        inputs, options = self.layout.rows_for_model(inputs), (self._sites(positions), keep)
        inside = tuple(positions) != (0,)
        examine = self._batched(
            passes.gradients, options, inputs, labels, size=batch_size, looks_inside=inside, fold=keep in ("", MOMENTS)
        )
        for start in range(0, len(labels), batch_size):
            rows = slice(start, start + batch_size)
            logits, energies, *kept = (part.numpy() for part in examine(inputs[rows], labels[rows]))
            yield Gradients(logits, energies, *([] if keep == MOMENTS else [None, None]), *kept)

    def jacobian_squares(self, inputs: Any, batch_size: int) -> float:
        require_smooth(self)
        inputs = self.layout.rows_for_model(inputs)
        size = examples_per_call(inputs, batch_size, if_small=176)
        return float(tf.reduce_sum(self._batched(passes.jacobian_squares, (), inputs, size=size)(inputs)))

    def weights(self, trainable_only: bool = False, initial: bool = False) -> list[np.ndarray]:
        return keras_weights.weights_of(self.model, trainable_only, initial)

    def affine_maps(self, fold: bool = True, initial: bool = False) -> list[Affine]:
        with self._holding(self.weights(initial=True)) if initial else contextlib.nullcontext():
            return keras_weights.affine_maps(self._steps(), self._own_kernels(), self._flattened, fold)

    @contextlib.contextmanager
    def _holding(self, weights: Sequence[np.ndarray] = ()) -> Iterator[None]:
        """Keras 2 cannot call a layer with other weights than its own, so they are overwritten, and put back."""
        trained = self.model.get_weights()
        try:
            for variable, array in zip(self.model.weights, weights):
                variable.assign(array)
            yield
        finally:
            self.model.set_weights(trained)

    def kernel_sizes(self) -> list[int]:
        """Without a trace where the names suffice, so that no data is needed."""
        if any("int" in str(weight.dtype) for weight in self.model.weights):  # a kernel may be packed
            return super().kernel_sizes()
        return [int(np.prod(weight.shape)) for weight in kernels_of(self.model, self._own_kernels())]

    @contextlib.contextmanager
    def other_weights(self) -> Iterator[Callable[[Sequence[Affine], Any], np.ndarray]]:
        plain = self._plain(fold=True)
        if plain is not None:
            yield functools.partial(self._plain_logits_with, plain)
            return
        in_floats = keras_weights.float_kernels(self.affine_maps())
        predict: dict[Any, Any] = {}

        def logits_with(maps: Sequence[Affine], inputs: Any) -> np.ndarray:
            keras_weights.assign(maps, in_floats)
            inputs = self.layout.rows_for_model(inputs)
            if not predict:  # a trace of its own, which reads the variables as they change
                with calling([(layer, _in_floats(layer, kernel)) for layer, kernel in in_floats.values()]):
                    predict[0] = batched(lambda batch: logits_of(self._as_it_is(), batch), inputs, batch_size=32)
            return predict[0](inputs).numpy()

        with self._holding():
            yield logits_with

    def _plain_logits_with(self, plain: Plain, maps: Sequence[Affine], inputs: Any) -> np.ndarray:
        arrays = {}
        for linear, norm, kernels, biases, *_ in maps:
            kernel = kernels[0] if linear is None else linear.kernels[0].in_own_shape(kernels[0])
            arrays[id(norm if linear is None else linear.layer)] = [kernel, *(biases or [np.zeros(kernel.shape[-1])])]
        weights = [
            np.float32(array) for step in plain.plain_steps for array in arrays.get(id(step.layer), step.weights)
        ]
        inputs = self.layout.rows_for_model(inputs)
        return batched(OfModel(logits_of, plain.with_weights(weights)), inputs)(inputs).numpy()

    def embed(self, ids: np.ndarray) -> np.ndarray:
        assert self._recorder is not None
        layer = self._recorder.embedding
        call = layer.quantized_call if getattr(layer, "quantization_mode", None) else layer.call
        return tf.cast(call(tf.constant(ids)), tf.float32).numpy()

    def _batched(
        self,
        function: Callable[..., Any],
        options: tuple[Any, ...],
        *like: Any,
        size: int = BATCH_SIZE,
        looks_inside: bool = True,
        fold: bool = False,
    ) -> Callable[..., Any]:
        """Traced once. Batch norm is folded unless a layer's output before its norm matters."""
        key = (function, options, size, tuple((tuple(array.shape[1:]), str(array.dtype)) for array in like))
        if key not in self._known:
            model = self._plain(fold or not looks_inside) or self._as_it_is()
            try:
                self._known[key] = batched(OfModel(function, model, options), *like, batch_size=size)
            except LookupError as error:  # how TensorFlow says that an op has no gradient
                raise Unsupported(f"this measure needs gradients: {str(error).partition('. ')[0]}") from None
        return self._known[key]

    def _as_it_is(self) -> Any:
        return self._recorder or self.model

    def _plain(self, fold: bool) -> Plain | None:
        if ("plain", fold) not in self._known:
            self._known["plain", fold] = (
                plain_from(self.model, self._graph, fold, self._input_shape) if self._graph else None
            )
        return self._known["plain", fold]

    def _steps(self) -> list[Step]:
        return self._traced().steps if self._graph is None else self._graph

    def _own_kernels(self) -> set[int]:
        if self._graph is not None:
            return set()
        in_keras = [layer for layer in leaves_of(self.model) if is_keras_own(type(layer).call)]
        known = {id(weight) for layer in in_keras for weight in layer.weights}
        has_others = any(len(weight.shape) > 1 and id(weight) not in known for weight in self.model.weights)
        return self._traced().own_kernels if has_others else set()

    def _traced(self) -> _Traced:
        def look(batch: tf.Tensor) -> None:
            recorder = self._recorder
            calls, values = recorder.record(batch) if recorder else (self._graph, passes.values_of(self.model, batch))
            own = recorder.own_kernels(batch.graph) if recorder else set()
            self._known["traced"] = _Traced(list(calls or ()), [tuple(value.shape[1:]) for value in values], own)

        if "traced" not in self._known:
            example = np.zeros((1, *self._input_shape()), np.float32)
            batched(look, Tokens.for_model(self.layout, example) if isinstance(self.layout, Tokens) else example)
        return self._known["traced"]

    def _sites(self, positions: Sequence[int]) -> tuple[tuple[int, str], ...]:
        """A layer's output has its channels where its reader, else the layer, else the layer's input has them."""
        if tuple(positions) == (0,):
            return ((0, self.layout.channels),)
        channels = self._channels()
        return tuple((position, channels[position] if position else self.layout.channels) for position in positions)

    def _channels(self) -> list[str]:
        calls, channels = self._steps(), [FIRST if self.layout.channels == FIRST else LAST]
        own = [
            (FIRST if has_channels_first(step.layer) else LAST) if layer.is_linear or layer.has_window else None
            for step, layer in zip(calls, self.layers)
        ]
        for step, at in zip(calls, own):
            moves = kind_of(step.layer) in ("Permute", "Reshape")
            channels.append(at or (LAST if moves else channels[step.sources[0]]))
        for step, at in zip(calls, own):
            channels[step.sources[0]] = at or channels[step.sources[0]]
        return channels

    def _flattened(self, position: int) -> tuple[int, ...]:
        """The shape that this tensor had before a Flatten that left its channels first, if there was one."""
        calls = self._steps()
        if not any(has_channels_first(step.layer) for step in calls):
            return ()
        while position and kind_of(calls[position - 1].layer) in ("Dropout", "Activation", "ReLU"):
            position = calls[position - 1].sources[0]
        if (
            not position
            or kind_of(calls[position - 1].layer) != "Flatten"
            or has_channels_first(calls[position - 1].layer)
        ):
            return ()
        source = calls[position - 1].sources[0]
        return self._traced().shapes[source] if self._channels()[source] == FIRST else ()


def _in_floats(layer: Any, kernel: tf.Variable) -> Callable[..., tf.Tensor]:
    return lambda _, inputs, **__: keras_weights.call_in_floats(layer, kernel, inputs)
