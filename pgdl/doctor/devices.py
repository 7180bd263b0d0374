"""Which devices each framework sees, and whether a GPU computes what the CPU does."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdl.doctor.packages import CUDA_PREFIX, Packages
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH
from pgdl_ingestion.process import describe_exit
from pgdl_ingestion.session import worker_variables
from pgdl_ingestion.tasks import Loader

TITLES = {TENSORFLOW: "TensorFlow", TORCH: "PyTorch"}

# Of the largest value. Rounding alone gives far less, but it can turn a near tie, and some measures count labels.
TOLERANCE = 0.01


class Findings(NamedTuple):
    gpus: Sequence[str] = ()
    results: Mapping[str, Any] = {}
    failure: str = ""  # if the process did not finish
    complaint: str = ""  # the framework's last word on CUDA


class Agreement(NamedTuple):
    name: str
    difference: float = np.nan  # the largest, as a share of the largest value
    speed: float = np.nan  # of the GPU, as a multiple of the CPU's
    failure: str = ""

    @property
    def holds(self) -> bool:
        return self.difference <= TOLERANCE


def examine(framework: str, names: Sequence[str] = (), hide_gpus: bool = False) -> Findings:
    runtime = Runtime()
    variables = {
        **os.environ,
        **worker_variables(runtime, Loader()),
        **({"CUDA_VISIBLE_DEVICES": "-1"} if hide_gpus else {}),
    }
    command = [runtime.executable, "-P", "-m", "pgdl.doctor.examination", framework, *names]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
    log = done.stderr.strip().splitlines()
    if done.returncode:
        return Findings(failure=log[-1][:300] if log and done.returncode > 0 else describe_exit(done.returncode))
    complaints = [line for line in log if re.search("cuInit|dlopen|CUDA initialization|driver", line)]
    complaint = complaints[-1].rpartition("] ")[2][:300] if complaints else ""
    return Findings(**json.loads(done.stdout.splitlines()[-1]), complaint=complaint)


def compare_devices(framework: str, names: Sequence[str]) -> list[Agreement]:
    on_gpu, on_cpu = examine(framework, names), examine(framework, names, hide_gpus=True)
    return [_agreement(name, on_gpu, on_cpu) for name in names]


def _agreement(name: str, on_gpu: Findings, on_cpu: Findings) -> Agreement:
    for device, found in (("GPU", on_gpu), ("CPU", on_cpu)):
        if cause := found.failure or found.results[name].get("error"):
            return Agreement(name, failure=f"on the {device}: {cause}")
    gpu, cpu = on_gpu.results[name], on_cpu.results[name]
    scales = np.abs([*gpu["values"], *cpu["values"]]).max(axis=0)  # one for each member of a family
    difference = np.max(np.abs(np.subtract(gpu["values"], cpu["values"])) / np.where(scales, scales, 1))
    return Agreement(name, float(difference), cpu["seconds"] / gpu["seconds"])


def unused_gpu(gpu: str, seen: Mapping[str, Findings], packages: Packages) -> str:
    """Why no framework sees a GPU that the driver lists, and the fix."""
    if not any(name.startswith(f"{CUDA_PREFIX}cudnn") for name in packages):
        return (
            f"No framework can use the {gpu}, since the CUDA libraries are not installed. "
            "Run `make setup GPU=1`, or `pip install '.[gpu]'`."
        )
    said = "".join(f" {TITLES[name]} says: {found.complaint}" for name, found in seen.items() if found.complaint)
    return (
        f"No framework can use the {gpu}, although CUDA libraries are installed. Update the NVIDIA driver, and take "
        f"any other CUDA out of LD_LIBRARY_PATH.{said}"
    )
