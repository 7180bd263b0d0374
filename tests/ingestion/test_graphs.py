"""config.json as a graph."""

import numpy as np
import pytest

from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.config import checked_layers
from pgdl_ingestion.worker.kit_api import get_jacobian
from pgdl_ingestion.worker.models import assign_weights, build_model, load_model

DENSE = {"layer_name": "Dense", "units": 1, "use_bias": False}
MERGED = {
    "Add": [21],
    "Subtract": [15],
    "Multiply": [54],
    "Average": [10.5],
    "Maximum": [18],
    "Minimum": [3],
    "Concatenate": [18, 3],
}


@pytest.mark.parametrize("merge", MERGED)
def test_branches_and_shared_layers_through_their_files(merge, tmp_path):
    # The short branch comes first in the config, and last in Keras's own order. The long one is 2 * 3 * 3.
    layers = [DENSE, {**DENSE, "inputs": [-1]}, DENSE, {"layer_name": "Dense", "same_as": 2}]
    layers.append({"layer_name": merge, "inputs": [3, 0]})
    model, writer = build_model(layers, [1]), TaskWriter.in_place(tmp_path, "task")
    for initial, kernels in ((True, (30, 20, 31)), (False, (3, 2, 3))):
        assign_weights(model, [[np.full((1, 1), kernel)] for kernel in kernels])
        writer.model("model_0", stack_config(layers, [1]), model, initial)
    loaded = load_model(writer.inputs / "model_0")[0]
    assert loaded(np.ones((1, 1))).numpy().tolist() == [MERGED[merge]]
    assert [int(a.item()) // 10 for a in loaded.initial_weights] == [a.item() for a in loaded.get_weights()]
    assert len(get_jacobian(loaded, np.ones((1, 1), np.float32))) == len(loaded.layers)


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({**DENSE, "inputs": [1]}, "must list earlier layers"),
        ({**DENSE, "inputs": 0}, "must list earlier layers"),
        ({**DENSE, "inputs": [-1]}, "layer 0 feeds no other"),
        ({"layer_name": "Dense", "same_as": 1}, "must be an earlier Dense"),
        ({**DENSE, "same_as": 0}, "takes no arguments"),
    ],
)
def test_bad_wiring(second, words):
    with pytest.raises(InputError, match=words):
        checked_layers([DENSE, second])
