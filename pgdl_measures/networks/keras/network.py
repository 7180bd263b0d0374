"""The `Network` of a Keras model, of any Keras version."""

from __future__ import annotations

import contextlib
import functools
import itertools
import zlib
from collections import Counter
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.data.layouts import FIRST, LAST, Tokens
from pgdl_measures.data.rows import Rows
from pgdl_measures.network import BATCH_SIZE, batched, examples_per_call, logits_of
from pgdl_measures.networks import folding
from pgdl_measures.networks.base import (
    MOMENTS,
    Affine,
    Gradients,
    Loss,
    Network,
    Reading,
    Unsupported,
    require_linear,
    require_smooth,
)
from pgdl_measures.networks.keras import passes
from pgdl_measures.networks.keras import weights as keras_weights
from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.networks.keras.folding import channel_axis, is_learnt, outputs_of, scaling_of
from pgdl_measures.networks.keras.graph import Step, steps
from pgdl_measures.networks.keras.layer_kinds import (
    has_channels_first,
    is_keras_own,
    is_linear,
    is_own_code,
    kernels_of,
    kind_of,
)
from pgdl_measures.networks.keras.loss import KerasLoss
from pgdl_measures.networks.keras.matrices import Matrices, matrices_in
from pgdl_measures.networks.keras.other_weights import Overwriting, giving_ones, holding, plain_logits_with
from pgdl_measures.networks.keras.plain import Plain, plain_from
from pgdl_measures.networks.keras.recording import OwnCode, Recorder, leaves_of
from pgdl_measures.networks.keras.tokens import intake_of
from pgdl_measures.networks.keras.tracing import OfModel
from pgdl_measures.networks.layers import Layer, activations_by_hand

_NO_SCALINGS = ("Activation", "ReLU", "Dropout", "Flatten", "GlobalAveragePooling2D")  # which need no trial
_REARRANGING = ("permute", "transpose", "reshape", "lambda", "moveaxis", "swapaxes", "expanddims")


class _Traced(NamedTuple):
    """What only a trace shows."""

    steps: list[Step]
    shapes: list[tuple[Any, ...]]  # by position, without the batch
    matrices: Matrices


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

    def recorder(self) -> Recorder:
        return self._recorder or Recorder(self.model)

    def take_logits_at(self, path: Sequence[int]) -> None:
        """See `Recorder.path`."""
        self._graph, self._recorder, self._known = None, self.recorder(), {}
        self._recorder.path = path

    def in_use(self) -> ContextManager[Any]:
        return alone_in_float32()

    def logits(self, inputs: Any) -> np.ndarray:
        inputs = self.layout.rows_for_model(inputs, self.dtype)
        size = examples_per_call(inputs, BATCH_SIZE, 256)
        return self._batched(logits_of, (), inputs, size=size, looks_inside=False)(inputs).numpy()

    @property
    def layers(self) -> Sequence[Layer]:
        own, groups = self._by_step(), self._groups()
        positions = {group[-1] + 1: position for position, group in enumerate(groups, 1)}
        return [own[at]._replace(sources=tuple(positions.get(x, 0) for x in own[at].sources)) for at, *_ in groups]

    def _by_step(self) -> list[Layer]:
        own = self._own_kernels()
        return [Layer(x.sources, is_linear(x.layer, own), hasattr(x.layer, "strides")) for x in self.steps()]

    def _groups(self) -> list[list[int]]:
        """The steps of each layer, by their indices. A bias or a factor by hand joins the step before it."""
        if "groups" not in self._known:
            calls = self.steps()
            readers = Counter(source for step in calls for source in step.sources)
            self._known["activations"] = self._activations()
            ending_at = {own[-1] + 1: own for own in self._known["activations"]}
            taken = {index for own in ending_at.values() for index in own}
            for index, step in (own for own in enumerate(calls) if own[0] not in taken):
                group = ending_at.get(step.sources[0], []) if readers[step.sources[0]] == 1 else []
                joins = group and group[0] not in taken and self._is_a_part(step, calls[group[0]])
                ending_at[index + 1] = [*(ending_at.pop(step.sources[0]) if joins else ()), index]
            self._known["groups"] = sorted(ending_at.values())
        return self._known["groups"]

    def _activations(self) -> list[list[int]]:
        """The steps of each that is written by hand. Shapes come last, since they take a trace."""
        calls, layers = self.steps(), self._by_step()
        groups = activations_by_hand(
            layers,
            lambda at: not (getattr(calls[at - 1].layer, "weights", None) or layers[at - 1].has_window),
            lambda at: folding.is_a_factor(self._scaling(calls[at - 1])),
        )
        found = []
        for group in groups:
            if len({self._traced().shapes[at] for at in (*group, *layers[group[0] - 1].sources)}) == 1:
                found.append([at - 1 for at in group])
        return found

    def _is_a_part(self, step: Step, before: Step) -> bool:
        axis = channel_axis(before.layer) if outputs_of(before.layer) else None
        if isinstance(step.layer, OwnCode) or kind_of(step.layer) == "BatchNormalization":
            return bool(axis and getattr(step.layer, "is_a_scaling", False))
        piece = self._scaling(step)
        return piece is not None and folding.is_a_part(piece, self._scaling(before), axis)

    def _at_steps(self, positions: Sequence[int]) -> tuple[int, ...]:
        return tuple(position and self._groups()[position - 1][-1] + 1 for position in positions)

    @property
    def reading(self) -> Reading | None:
        calls = self.steps()
        index = next((index for index, layer in enumerate(self._by_step()) if layer.is_linear), None)
        if index is None:
            return None
        layer, source = calls[index].layer, calls[index].sources[0]
        at = FIRST if has_channels_first(layer) else LAST
        kinds = [kind_of(step.layer).lower().replace("_", "") or "lambda" for step in calls[:index]]
        own = None if any(word in kind for kind in kinds for word in _REARRANGING) else at
        shape = self._traced().shapes[source] if source else tuple(self._input_shape())
        return Reading(len(shape) - 1, (shape or (1,))[0 if at == FIRST else -1], hasattr(layer, "kernel_size"), own)

    def activations(self, inputs: Any, positions: Sequence[int], pool: int = 1) -> np.ndarray:
        inputs = self.layout.rows_for_model(inputs, self.dtype)
        return self._batched(passes.features, (self._sites(positions), pool), inputs)(inputs).numpy()

    def gradient_statistics(
        self, inputs: Any, labels: np.ndarray, positions: Sequence[int], batch_size: int, keep: str = ""
    ) -> Iterator[Gradients]:
        require_smooth(self)
        inputs, options = self.layout.rows_for_model(inputs, self.dtype), (self._sites(positions), keep)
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
        inputs = self.layout.rows_for_model(inputs, self.dtype)
        size, positions = examples_per_call(inputs, batch_size, if_small=176), self._at_steps(range(len(self.layers)))
        return float(tf.reduce_sum(self._batched(passes.jacobian_squares, (positions,), inputs, size=size)(inputs)))

    def _derivatives(self, inputs: Any, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, own = self.layout.rows_for_model(inputs, self.dtype), self.layout.for_model(directions)
        each = Rows(len(inputs), own.shape, lambda at: np.broadcast_to(own, (len(at), *own.shape)), inputs.dtype)
        size = examples_per_call(inputs, 16, BATCH_SIZE)
        logits, slopes = self._batched(passes.derivatives, (), inputs, each, size=size, looks_inside=False)(
            inputs, each
        )
        return logits.numpy(), slopes.numpy()

    def loss(self, normalise_logits: bool = False) -> Loss:
        for_model = functools.partial(self.layout.rows_for_model, dtype=self.dtype)
        return KerasLoss(self.model, self._as_it_is(), for_model, normalise_logits)

    def _mixed_inside(self, inputs: Any, partners: Any, shares: np.ndarray, position: int) -> np.ndarray:
        arrays = *(self.layout.rows_for_model(own, self.dtype) for own in (inputs, partners)), shares
        if ("mixing", position) not in self._known:
            *before, last = (step.layer for step in self.steps()[: self._at_steps([position])[0]])
            work = OfModel(passes.mixed_logits, self.recorder(), (last, sum(own is last for own in before)))
            self._known["mixing", position] = batched(work, *arrays)
        return self._known["mixing", position](*arrays).numpy()

    def weights(self, trainable_only: bool = False, initial: bool = False) -> list[np.ndarray]:
        return keras_weights.weights_of(self.model, trainable_only, initial)

    def checksum(self) -> int:
        return functools.reduce(lambda total, own: zlib.crc32(own.tobytes(), total), self.model.get_weights(), 0)

    def affine_maps(self, fold: bool = True, initial: bool = False) -> list[Affine]:
        self._require_scalings_in_layers()
        has_own_code = any(is_own_code(step.layer) for step in self.steps())
        if has_own_code and self._traced().matrices.unknown_op:
            raise Unsupported(
                f"this measure looks at linear layers, and the model's own code applies a matrix in "
                f"{self._traced().matrices.unknown_op}. Let a Dense layer or a convolution apply it"
            )
        start = keras_weights.initial_weights(self.model) if initial else ()
        with holding(self.model.weights if initial else (), start):
            calls, groups, whole = self.steps(), self._groups(), self._known["activations"]
            pieces = [[None if own in whole else self._piece(calls[at]) for at in own] for own in groups]
        maps = folding.affine_maps(self.layers, pieces, fold)
        require_linear([affine for affine in maps if affine.layer is not None])
        return maps

    def _piece(self, step: Step) -> folding.Piece | None:
        layer, source = step.layer, step.sources[0]
        if is_linear(layer, self._own_kernels()):
            flattened = self._flattened(source) if kind_of(layer) == "Dense" else ()
            return keras_weights.linear_piece(layer, self._own_kernels(), flattened)
        return self._scaling(step)

    def _scaling(self, step: Step) -> folding.Piece | None:
        if hasattr(step.layer, "strides") or kind_of(step.layer) in _NO_SCALINGS or is_linear(step.layer):
            return None
        given = tf.nest.flatten(getattr(step.layer, "input", None) if self._graph else None)
        shapes = [tuple(own.shape[1:]) for own in given if "float" in str(getattr(own, "dtype", ""))]  # with no trace
        shapes = [self._traced().shapes[step.sources[0]]] if given[0] is None else shapes
        return scaling_of(step, shapes[0]) if shapes else None

    def _require_scalings_in_layers(self) -> None:
        """Only a layer can be given other weights."""
        held = {id(weight) for layer in leaves_of(self.model) for weight in layer.weights}
        is_loose = any(len(own.shape) < 2 and id(own) not in held for own in self.model.trainable_weights)
        after = itertools.dropwhile(lambda step: not is_learnt(step.layer), self.steps())
        if is_loose or any(isinstance(step.layer, OwnCode) and step.layer.is_a_scaling for step in after):
            raise Unsupported(
                "this measure looks at linear layers, and the model scales or shifts between its layers. "
                "Give that step a layer, such as Rescaling"
            )

    def kernel_sizes(self) -> list[int]:
        """Without a trace where the names suffice, so that no data is needed."""
        if any("int" in str(weight.dtype) for weight in self.model.weights):  # a kernel may be packed
            return super().kernel_sizes()
        return [int(np.prod(weight.shape)) for weight in kernels_of(self.model, self._own_kernels())]

    @contextlib.contextmanager
    def other_weights(self, from_ones: bool = False) -> Iterator[Callable[[Sequence[Affine], Any], np.ndarray]]:
        plain = self._plain(fold=True)
        if plain is None:
            first = giving_ones(self.steps(), self._by_step()) if from_ones else []
            logits_with: Any = Overwriting(self._as_it_is(), self.affine_maps(), first)
        else:
            logits_with = functools.partial(plain_logits_with, plain)
        with holding(self.model.weights if plain is None else ()):
            yield lambda maps, inputs: logits_with(maps, self.layout.rows_for_model(inputs, self.dtype))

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
            with passes.with_known_gradients():
                self._known[key] = batched(OfModel(function, model, options), *like, batch_size=size)
        return self._known[key]

    def _as_it_is(self) -> Any:
        return self._recorder or self.model

    def _plain(self, fold: bool) -> Plain | None:
        if ("plain", fold) not in self._known:
            self._known["plain", fold] = (
                plain_from(self.model, self._graph, fold, self._input_shape) if self._graph else None
            )
        return self._known["plain", fold]

    def steps(self) -> list[Step]:
        return self._traced().steps if self._graph is None else self._graph

    def _own_kernels(self) -> set[int]:
        if self._graph is not None:
            return set()
        in_keras = [layer for layer in leaves_of(self.model) if is_keras_own(type(layer).call)]
        known = {id(weight) for layer in in_keras for weight in layer.weights}
        has_others = any(len(weight.shape) > 1 and id(weight) not in known for weight in self.model.weights)
        return self._traced().matrices.own_kernels if has_others else set()

    def _traced(self) -> _Traced:
        def look(batch: tf.Tensor) -> None:
            recorder = self._recorder
            calls, values = recorder.record(batch) if recorder else (self._graph, passes.values_of(self.model, batch))
            own = matrices_in(batch, self.model)
            self._known["traced"] = _Traced(list(calls or ()), [tuple(value.shape[1:]) for value in values], own)

        if "traced" not in self._known:
            inputs = getattr(self.model, "inputs", None) if self._graph else None  # with them, no data is needed
            declared = tuple(inputs[0].shape[1:]) if inputs else (None,)
            example = np.zeros((1, *(self._input_shape() if None in declared else declared)), np.float32)
            batched(look, Tokens.for_model(self.layout, example) if isinstance(self.layout, Tokens) else example)
        return self._known["traced"]

    def _sites(self, positions: Sequence[int]) -> tuple[tuple[int, str], ...]:
        """A layer's output has its channels where its reader, else the layer, else the layer's input has them."""
        if tuple(positions) == (0,):
            return ((0, self.layout.channels),)
        channels = self._channels()
        return tuple(
            (position, channels[position] if position else self.layout.channels)
            for position in self._at_steps(positions)
        )

    def _channels(self) -> list[str]:
        calls, channels = self.steps(), [FIRST if self.layout.channels == FIRST else LAST]
        own = [
            (FIRST if has_channels_first(step.layer) else LAST) if layer.is_linear or layer.has_window else None
            for step, layer in zip(calls, self._by_step())
        ]
        for step, at in zip(calls, own):
            moves = kind_of(step.layer) in ("Permute", "Reshape")
            channels.append(at or (LAST if moves else channels[step.sources[0]]))
        for step, at in zip(calls, own):
            channels[step.sources[0]] = at or channels[step.sources[0]]
        return channels

    def _flattened(self, position: int) -> tuple[int, ...]:
        """The shape that this tensor had before a Flatten that left its channels first, if there was one."""
        calls = self.steps()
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
