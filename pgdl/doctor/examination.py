"""The script that starts one framework, and prints what it found as JSON: FRAMEWORK [WHAT_TO_COMPUTE ...].

It has a process of its own, since a broken installation can crash, and since a process cannot give up its GPU.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pgdl.resources import DEMO_DATA, DEMO_TASK
from pgdl.submissions.catalogue import measure_module
from pgdl_ingestion.frameworks import TORCH
from pgdl_ingestion.tasks import find_shards
from pgdl_ingestion.worker.backend import load_backend, without_collections

MODELS = ("model_2", "model_13", "model_29")


def examine(framework: str, names: Sequence[str]) -> dict[str, Any]:
    with without_collections():
        backend, task = load_backend(framework), DEMO_DATA / "input_data" / DEMO_TASK
    backend.start(2)
    results = {}
    if names:
        dataset = backend.load_dataset(list(find_shards(task, "train")))
        models = [backend.load_model(task / name)[0] for name in MODELS]
        for name in names:
            results[name] = _result([partial(measure_module(name).complexity, model, dataset) for model in models])
    return {"gpus": _gpus(framework), "results": results}


def _gpus(framework: str) -> list[str]:
    if framework == TORCH:
        import torch

        return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    import tensorflow as tf

    details = tf.config.experimental.get_device_details
    return [details(gpu).get("device_name", gpu.name) for gpu in tf.config.list_physical_devices("GPU")]


def _result(calls: Sequence[Callable[[], Any]]) -> dict[str, Any]:
    """Only a second round is timed, since the first also traces, tunes kernels and prepares the examples."""
    try:
        for _ in range(2):
            started = time.perf_counter()
            values = [call() for call in calls]
    except Exception as error:
        return {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
    numbers = [list(own.values()) if isinstance(own, dict) else own for own in values]
    return {"seconds": time.perf_counter() - started, "values": np.asarray(numbers).tolist()}


if __name__ == "__main__":
    print(json.dumps(examine(sys.argv[1], sys.argv[2:])))
