"""Prints what, in this interpreter and on this machine, can change a measure's value. Its argument is the framework."""

import json
import os
import platform
import re
import sys

_PACKAGES = {"tensorflow": "tensorflow|tf[-_]keras|tf[-_]nightly|keras", "torch": "torch|triton"}
_PACKAGES["loader"] = "|".join(
    [*_PACKAGES.values(), "scikit|transformers|tokenizers|timm|peft|onnx|jax|xgboost|lightgbm"]
)
_SWITCHES = ("TF_ENABLE_ONEDNN_OPTS", "NVIDIA_TF32_OVERRIDE", "ONEDNN_MAX_CPU_ISA", "TF_XLA_FLAGS")


def is_probed(package: str) -> bool:
    """Whether its version is among the facts, for the framework that can import it."""
    return package in ("numpy", "scipy", "tensorflow", "tf_keras", "keras", "torch")


def processor() -> str:
    if not os.path.exists("/proc/cpuinfo"):
        return platform.processor()
    with open("/proc/cpuinfo") as info:
        return next((line.split(":")[1].strip() for line in info if line.startswith("model name")), platform.machine())


if __name__ == "__main__":
    installed = {name for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)}
    packages = re.compile(
        f"({_PACKAGES.get(sys.argv[-1], _PACKAGES['tensorflow'])}|numpy|scipy|nvidia).*-info$", re.IGNORECASE
    )
    facts = {
        "python": sys.version_info[:2],
        "packages": sorted(filter(packages.match, installed)),
        "processor": processor(),
        "switches": {name: os.environ[name] for name in _SWITCHES if name in os.environ},
    }
    print(json.dumps(facts))
