"""A model in the tasks' own terms: config.json's layers, and their weights. Frameworks meet here."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError

Layer = dict[str, Any]
Weights = list[list[np.ndarray]]  # of each layer that has any

INPUT = -1


@dataclass
class Description:
    input_shape: list[int]
    layers: list[Layer] = field(default_factory=list)
    weights: Weights = field(default_factory=list)

    def add(self, name: str, inputs: list[int], weights: list[np.ndarray] | None = None, **arguments: Any) -> int:
        """Returns the layer's index. Its inputs are written down only where a plain stack would not imply them."""
        wiring = {} if inputs == [len(self.layers) - 1] else {"inputs": inputs}
        self.layers.append({"layer_name": name, **arguments, **wiring})
        if weights:
            self.weights.append(weights)
        return len(self.layers) - 1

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


def require_same_logits(found: np.ndarray, expected: np.ndarray, tolerance: float = 1e-3) -> None:
    """Relative to how far the logits vary, so that a large common offset hides nothing."""
    if found.shape != expected.shape:
        raise InputError(f"its translation returns the shape {found.shape[1:]}, and the original {expected.shape[1:]}")
    scale = np.ptp(expected, axis=0).max() + 0.01 * np.abs(expected).max()
    if not (error := np.abs(found - expected).max()) <= tolerance * scale:
        raise InputError(
            f"its translation's logits differ from the original's by {error:.3g}, on a scale of {scale:.3g}"
        )
