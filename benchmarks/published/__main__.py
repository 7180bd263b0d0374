"""Prints the estimate of test accuracy beside the truth, in percent. The error is the estimate minus the truth."""

import argparse
import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import pgdl
from benchmarks.published.catalogue import Case, cases
from benchmarks.published.results import Result, plot, summaries
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, exit_status

_COLUMNS = "{:>8}  {:>9}  {:>8}  {:>13}  {:>6}"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.published", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="whatever it lacks is downloaded into it")
    parser.add_argument("--set-aside", action="store_true", help="run the models that are kept for one final look")
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME", help="as the first column gives them")
    parser.add_argument("--passes", type=count, help="in place of the default")
    parser.add_argument("--part", type=count, metavar="N", help="pass only so many training images, and training_size")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the estimate against the truth")
    options = parser.parse_args(arguments)
    offered = {case.name: case for case in cases(options.folder, options.set_aside)}
    if missing := [name for name in options.only if name not in offered]:
        raise InputError(f"Not in the list, or on the other side of --set-aside: {', '.join(missing)}.")
    chosen = [offered[name] for name in options.only or offered]
    for name in dict.fromkeys(case.source["pictures"] for case in chosen if case.lacks_its_pictures):
        print(f"Leaving out the models that need {options.folder / name}, with images as <split>/<class>/*.png.")
    print(f"{'name':32}{'data':11}{_COLUMNS.format('true gap', 'true test', 'estimate', 'range', 'error')}")
    results = [_try(case, options) for case in chosen if not case.lacks_its_pictures]
    print("", *summaries(results), sep="\n")
    if options.plot:
        plot(results, options.plot)
    return 0


def _try(case: Case, options: argparse.Namespace) -> Result:
    """Prints its line."""
    loaded = case.load()
    if case.is_published:
        train, test = case.entry["train_accuracy"], case.entry["test_accuracy"]
    else:  # training ends elsewhere on another processor
        train, test = loaded.accuracy(loaded.train), loaded.accuracy(loaded.test)
    examples, settings = loaded.examples, dict[str, Any]({"passes": options.passes} if options.passes else {})
    if options.part and examples.kind == "images":
        rows = np.random.RandomState(0).permutation(len(loaded.train[1]))[: options.part]
        examples = dataclasses.replace(examples, data=tuple(array[rows] for array in loaded.train))
        settings["training_size"] = len(loaded.train[1])
    start, truth = (
        f"{case.name:32}{case.entry['data']:11}",
        (f"{100 * (train - test):.1f}", f"{100 * test:.1f}"),
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # of models near chance
            found = pgdl.estimate_accuracy(loaded.model, examples, **settings)
    except ValueError as reason:
        print(start + _COLUMNS.format(*truth, "refused", "", "").rstrip() + f": {reason}", flush=True)
        return Result(case.group, train, test, np.nan, np.nan, np.nan)
    span, error = f"{100 * found.low:.1f} to {100 * found.high:.1f}", 100 * (found.test_accuracy - test)
    print(start + _COLUMNS.format(*truth, f"{100 * found.test_accuracy:.1f}", span, f"{error:+.1f}"), flush=True)
    return Result(case.group, train, test, found.test_accuracy, found.low, found.high)


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
