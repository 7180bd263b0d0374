import argparse
import os
import platform
from collections.abc import Iterator, Mapping, Sequence

from pgdl.cli.console import table, wrapped
from pgdl.doctor import devices
from pgdl.doctor.devices import TITLES, TOLERANCE, Findings
from pgdl.doctor.packages import Packages, installed, package_problems, versions
from pgdl.submissions.catalogue import CATALOGUE, IN_TENSORFLOW
from pgdl_ingestion import __version__
from pgdl_ingestion.environment import require_posix, visible_gpus
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH
from pgdl_ingestion.probe import processor


def configure(parser: argparse.ArgumentParser) -> None:
    text = "on a GPU, compare only this measure with the CPU (repeatable; default: all)"
    parser.add_argument("--measure", action="append", choices=CATALOGUE, metavar="NAME", help=text)


def run(options: argparse.Namespace) -> int:
    require_posix()
    packages = installed()
    print(f"pgdl {__version__} with Python {platform.python_version()}, on {platform.system()}: {processor()}\n")
    print(table(["package", "version"], versions(packages).items(), text_columns=2), flush=True)
    seen = {name: devices.examine(name) for name in TITLES if name == TENSORFLOW or name in packages}
    problems = [*package_problems(packages), *_show_devices(seen, packages)]
    chosen = options.measure or list(CATALOGUE)
    for framework, names in ((TENSORFLOW, chosen), (TORCH, [name for name in chosen if name not in IN_TENSORFLOW])):
        if names and framework in seen and seen[framework].gpus:
            problems += _show_agreement(framework, names)
    print("\n" + "\n".join([wrapped(f"problem: {problem}") for problem in problems] or ["No problem was found."]))
    return 1 if problems else 0


def _show_devices(seen: Mapping[str, Findings], packages: Packages) -> Iterator[str]:
    listed = list(visible_gpus().values())
    rows = [["nvidia-smi", ", ".join(listed) or "no GPU"]]
    for name, found in seen.items():
        rows.append([TITLES[name], "does not start" if found.failure else ", ".join(["CPU", *found.gpus])])
        if found.failure:
            extra = "'.[torch]'" if name == TORCH else "."
            yield (
                f"{TITLES[name]} does not start ({found.failure}). "
                f"Install pgdl in a new environment, with `make setup` or `pip install {extra}`."
            )
    print("\n" + table(["asked", "devices"], rows, text_columns=2))
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        print(f"CUDA_VISIBLE_DEVICES is {os.environ['CUDA_VISIBLE_DEVICES']!r}, which hides any other GPU.")
    if any(found.gpus for found in seen.values()):
        if not seen[TENSORFLOW].gpus:
            print("PyTorch has the GPU in this environment, so Keras models, and the tasks' models, run on the CPU.")
    elif listed:
        yield devices.unused_gpu(listed[0], seen, packages)


def _show_agreement(framework: str, names: Sequence[str]) -> Iterator[str]:
    print(f"\nComputing three demo models in {TITLES[framework]}, on the GPU and then on the CPU.", flush=True)
    found = devices.compare_devices(framework, names)
    rows = (
        [own.name, "failed", ""] if own.failure else [own.name, f"{own.difference:.0e}", f"{own.speed:.1f}x"]
        for own in found
    )
    print(table(["computed", "largest relative difference", "GPU's speed over CPU's"], rows))
    fix = "Mend any other problem first, then update the NVIDIA driver. CUDA_VISIBLE_DEVICES=-1 keeps pgdl on the CPU."
    for failure in dict.fromkeys(own.failure for own in found if own.failure):
        yield f"{', '.join(own.name for own in found if own.failure == failure)} failed {failure}. {fix}"
    if apart := [own.name for own in found if not (own.holds or own.failure)]:
        yield f"The GPU and the CPU differ by more than {TOLERANCE:.0%} in {', '.join(apart)}. {fix}"
