"""Prints the estimate of test accuracy beside the truth, in percent. The error is the estimate minus the truth."""

import argparse
from pathlib import Path

import pgdl
from benchmarks.published.catalogue import Case, cases
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import exit_status

_COLUMNS = "{:>8}  {:>9}  {:>8}  {:>13}  {:>6}"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.published", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="whatever it lacks is downloaded into it")
    parser.add_argument("--set-aside", action="store_true", help="include the models that are kept for one final look")
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME", help="models in list.json")
    options = parser.parse_args(arguments)
    offered = {case.name: case for case in cases(options.folder, options.set_aside)}
    if missing := [name for name in options.only if name not in offered]:
        raise InputError(f"Not in the list, or set aside and so in need of --set-aside: {', '.join(missing)}.")
    print(f"{'name':32}{'data':11}{_COLUMNS.format('true gap', 'true test', 'estimate', 'range', 'error')}")
    for case in (offered[name] for name in options.only or offered):
        print(f"{case.name + ' *' * case.set_aside:32}{case.entry['data']:11}{_figures(case)}", flush=True)
    if options.set_aside:
        print("* set aside")
    return 0


def _figures(case: Case) -> str:
    loaded = case.load()
    if case.is_published:
        train, test = case.entry["train_accuracy"], case.entry["test_accuracy"]
    else:  # training ends elsewhere on another processor
        train, test = loaded.accuracy(loaded.train), loaded.accuracy(loaded.test)
    truth = f"{100 * (train - test):.1f}", f"{100 * test:.1f}"
    try:
        found = pgdl.estimate_accuracy(loaded.model, loaded.examples)
    except ValueError as reason:
        return _COLUMNS.format(*truth, "refused", "", "").rstrip() + f": {reason}"
    span, error = f"{100 * found.low:.1f} to {100 * found.high:.1f}", 100 * (found.test_accuracy - test)
    return _COLUMNS.format(*truth, f"{100 * found.test_accuracy:.1f}", span, f"{error:+.1f}")


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
