"""What is installed, and what is wrong with that. Nothing is imported to find out."""

import itertools
import os
from collections.abc import Iterator, Mapping
from importlib import metadata

SHOWN = ("tensorflow", "tf-keras", "keras", "torch", "numpy", "scipy", "h5py", "ml-dtypes")
CUDA_PREFIX = "nvidia-"

Packages = Mapping[str, metadata.Distribution]

_START_AFRESH = (
    "Make a new environment, and give CUDA to one framework: `make setup GPU=1` or `pip install '.[gpu]'` for "
    "TensorFlow, `make setup GPU=torch` or `pip install '.[torch]'` for PyTorch."
)


def installed() -> Packages:
    """By name. Of two with one name, the one that Python would import."""
    found = reversed(list(metadata.distributions()))
    return {(package.name or "").lower().replace("_", "-"): package for package in found}


def versions(packages: Packages) -> dict[str, str]:
    names = [*SHOWN, *sorted(name for name in packages if name.startswith(f"{CUDA_PREFIX}cudnn"))]
    return {name: packages[name].version if name in packages else "not installed" for name in names}


def package_problems(packages: Packages) -> Iterator[str]:
    version = {name: packages[name].version for name in SHOWN if name in packages}
    series = version.get("tensorflow", "").split(".")[:2]
    if "tensorflow" in version and version.get("tf-keras", "").split(".")[:2] != series:
        yield (
            f"TensorFlow {version['tensorflow']} needs the tf-keras of the same series, for the tasks' models. "
            f"Run `pip install 'tf-keras=={'.'.join(series)}.*'`."
        )
    if version.get("ml-dtypes") == "0.7.0":
        yield "ml-dtypes 0.7.0 adds two seconds to every start of TensorFlow. Run `pip install 'ml-dtypes!=0.7.0'`."
    yield from _cuda_problems({name: own for name, own in packages.items() if name.startswith(CUDA_PREFIX)})


def _cuda_problems(packages: Packages) -> Iterator[str]:
    """pip lets one package overwrite another's files, and takes them away with either."""
    libraries = {name: _libraries(package) for name, package in sorted(packages.items())}
    clashes = [f"{a} and {b}" for a, b in itertools.combinations(libraries, 2) if libraries[a] & libraries[b]]
    if clashes:
        yield f"These packages have overwritten each other's libraries: {'; '.join(clashes)}. {_START_AFRESH}"
    for name, own in libraries.items():
        if not all(os.path.exists(str(packages[name].locate_file(path))) for path in own):
            requirement = f"{name}=={packages[name].version}"
            yield f"{name} has lost libraries. Run `pip install --force-reinstall --no-deps {requirement}`."


def _libraries(package: metadata.Distribution) -> set[str]:
    """From the record itself, since `files` leaves out those that are gone from Python 3.12 on."""
    paths = (line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines())
    return {path for path in paths if ".so" in path}
