"""A model in the tasks' own terms: config.json's layers, and their weights. Frameworks meet here."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.config import inputs_of

Layer = dict[str, Any]
Weights = list[list[np.ndarray]]  # of each layer that has any

INPUT = -1


@dataclass
class Description:
    input_shape: list[int]
    layers: list[Layer] = field(default_factory=list)
    arrays: dict[int, list[np.ndarray]] = field(default_factory=dict)  # by the index of a layer that has any
    origins: dict[int, Any] = field(default_factory=dict)  # the same for layers whose weights are the same objects

    @property
    def weights(self) -> Weights:
        return list(self.arrays.values())

    def add(self, name: str, inputs: list[int], weights: list[np.ndarray] | None = None, **arguments: Any) -> int:
        """Returns the layer's index. Its inputs are written down only where a plain stack would not imply them."""
        wiring = {} if inputs == [len(self.layers) - 1] else {"inputs": inputs}
        self.layers.append({"layer_name": name, **arguments, **wiring})
        if weights:
            self.arrays[len(self.layers) - 1] = weights
        return len(self.layers) - 1

    def up_to(self, last: int, flat: bool = True) -> "Description":
        """Only the layers that lead to this one. If its output is not `flat`, a Flatten follows."""
        needed = {last}
        for index in range(last, -1, -1):
            needed |= set(inputs_of(self.layers, index)) if index in needed else set()
        kept, places = Description(self.input_shape), {INPUT: INPUT}
        first_uses: dict[str, int] = {}
        for index in sorted(needed - {INPUT}):
            arguments = {key: value for key, value in self.layers[index].items() if key not in ("layer_name", "inputs")}
            inputs = [places[source] for source in inputs_of(self.layers, index)]
            name, use = self.layers[index]["layer_name"], repr((self.origins.get(index, index), arguments))
            if use in first_uses:
                places[index] = kept.add(name, inputs, same_as=first_uses[use])
            else:
                places[index] = first_uses[use] = kept.add(name, inputs, self.arrays.get(index), **arguments)
        if not flat:
            kept.add("Flatten", [places[last]])
        return kept

    def build(self) -> Any:
        from pgdl_ingestion.worker.models import assign_weights, build_model

        try:
            model = build_model(self.layers, self.input_shape)
            assign_weights(model, self.weights)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"it cannot be built from pgdl's layers ({cause})") from None
        return model


class Checkpoint(NamedTuple):
    description: Description
    initial_weights: Weights | None
    logits: np.ndarray  # the original's, on the examples given
    tolerance: float = 1e-3


def require_same_logits(found: np.ndarray, expected: np.ndarray, tolerance: float = 1e-3) -> None:
    """Relative to how far the logits vary, so that a large common offset hides nothing."""
    if found.shape != expected.shape:
        raise InputError(f"its translation returns the shape {found.shape[1:]}, and the original {expected.shape[1:]}")
    scale = np.ptp(expected, axis=0).max() + 0.01 * np.abs(expected).max()
    if not (error := np.abs(found - expected).max()) <= tolerance * scale:
        raise InputError(
            f"its translation's logits differ from the original's by {error:.3g}, on a scale of {scale:.3g}"
        )
