"""Settles what the examples are, and where their channels lie: as declared, else as the model or the shape shows."""

from typing import Any, NamedTuple

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import IMAGES, SEQUENCES, TOKENS, VECTORS, kind_of_shape
from pgdl_measures.data.layouts import FIRST, LAST, NONE, Tokens
from pgdl_measures.data.readers.sources import is_a
from pgdl_measures.networks.base import Network, Reading, Unsupported

COLOUR_CHANNELS = (1, 3, 4)


class Declared(NamedTuple):
    """Training data, with what the user has said of it."""

    data: Any
    kind: str | None = None
    channels: str | None = None
    label: str | int | None = None

    @classmethod
    def of(cls, data: Any) -> "Declared":
        return cls(**vars(data)) if is_a(data, "pgdl.", "Examples") else cls(data)


class Settled(NamedTuple):
    kind: str
    channels: str = LAST
    doubt: str = ""  # what the user should declare, if this only serves the measures to which it makes no difference


def settle(network: Network, shape: tuple[int, ...], declared: Declared, habit: str) -> Settled:
    """`shape` is one input's, as the model takes it. `habit` is where the model's framework usually has channels."""
    kind, channels = declared.kind, declared.channels
    if isinstance(network.layout, Tokens) or kind == TOKENS:
        if kind not in (None, TOKENS) or channels:
            raise InputError("the model takes token ids. Declare no other kind, and no channels")
        return Settled(TOKENS)
    if kind == VECTORS or (len(shape) < 2 and not kind and not channels):
        return Settled(VECTORS)
    if kind == IMAGES and len(shape) == 2 and not channels:
        channels = NONE
    read = _by_the_model(network, shape)
    if channels and read and read.channels != channels:
        raise InputError(
            f'the channels are declared as "{channels}", and the model takes "{read.channels}"'
            ". Correct channels in pgdl.Examples, or leave it out"
        )
    found = Settled(_kind(shape, channels), channels) if channels else read or _by_the_shape(shape)
    found = found or Settled(_kind(shape, habit), habit, _doubt(shape, kind, habit))
    if kind == IMAGES and _kind(shape, found.channels) != IMAGES:
        raise InputError(f"an input has the shape {shape}, and an image needs a height and a width. Reshape them")
    return found._replace(kind=kind or found.kind)


def _kind(shape: tuple[int, ...], channels: str) -> str:
    return kind_of_shape({FIRST: (*shape[1:], *shape[:1]), LAST: shape, NONE: (*shape, 1)}[channels])


def _by_the_model(network: Network, shape: tuple[int, ...]) -> Settled | None:
    try:
        reading: Reading | None = network.reading
    except (Unsupported, ValueError):  # it shows no layers
        return None
    if reading is None or (len(shape) == 3 and not reading.is_convolution):
        return None
    if reading.is_convolution and reading.places == len(shape) == 2 and reading.channels == 1:
        return Settled(_kind(shape, NONE), NONE)
    fitting = [at for at, axis in ((FIRST, 0), (LAST, -1)) if shape[axis] == reading.channels]
    fitting = [at for at in fitting if len(fitting) == 1 or at == reading.channels_at]
    return Settled(_kind(shape, fitting[0]), fitting[0]) if fitting and reading.places == len(shape) - 1 else None


def _by_the_shape(shape: tuple[int, ...]) -> Settled | None:
    """Beyond doubt only if an image has fewer channels than either side has pixels, and is square or has few."""
    for channels, (own, *sides) in ((FIRST, shape), (LAST, shape[::-1])):
        if len(shape) == 3 and own < min(sides) and (own <= max(COLOUR_CHANNELS) or sides[0] == sides[1]):
            return Settled(IMAGES, channels)
    return None


def _doubt(shape: tuple[int, ...], kind: str | None, habit: str) -> str:
    if len(shape) == 2 and not kind:
        lines = 'pgdl.Examples(data, kind="images"), or pgdl.Examples(data, kind="sequences", channels="last")'
        return f"inputs of the shape {shape} may be images or sequences. Say which, with {lines}"
    line = f'pgdl.Examples(data, kind="{kind or (IMAGES if len(shape) == 3 else SEQUENCES)}", channels="{habit}")'
    return f"inputs of the shape {shape} may have their channels first or last. Say which, as in {line}"
