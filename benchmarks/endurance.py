"""Usage: python -m benchmarks.endurance [--calls N] [MEASURE ...]

Calls measures over and over while another process keeps a core busy. The network is one on which oneDNN soon crashes if
its kernels run on two threads at once. Each measure must survive, and give one value.
"""

import argparse
import subprocess
import sys
import warnings

import keras
import numpy as np

import pgdl

_SETTINGS = {"fractal": {"batches": 4, "batch_size": 100}}
_BUSY = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"  # so it also ends after a crash


def residual_network() -> keras.Model:
    keras.utils.set_random_seed(0)
    layers, inputs = keras.layers, keras.Input((12, 12, 3))
    first = layers.Conv2D(6, 3, padding="same", activation="relu")(inputs)
    both = layers.Add()([first, layers.Conv2D(6, 3, padding="same")(first)])
    return keras.Model(inputs, layers.Dense(3)(layers.Flatten()(layers.MaxPooling2D(3)(both))))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=["fractal", "train_error"])
    parser.add_argument("--calls", type=int, default=5000)
    options = parser.parse_args()
    model, rng = residual_network(), np.random.default_rng(0)
    data = rng.normal(size=(512, 12, 12, 3)), rng.integers(3, size=512)
    warnings.filterwarnings("ignore", "The model's accuracy")
    busy, is_steady = subprocess.Popen([sys.executable, "-c", _BUSY]), True
    try:
        for name in options.measures:
            values = {pgdl.measure(name, model, data, **_SETTINGS.get(name, {})) for _ in range(options.calls)}
            print(f"{name}: {options.calls} calls gave {sorted(values)}", flush=True)
            is_steady = is_steady and len(values) == 1
    finally:
        busy.kill()
    return 0 if is_steady else 1


if __name__ == "__main__":
    raise SystemExit(main())
