"""Classifiers whose test accuracy is known, on which `pgdl.estimate_accuracy` is tuned and judged.

    for case in cases(folder):
        loaded = case.load()
        print(case.name, case.entry["test_accuracy"], pgdl.estimate_accuracy(loaded.model, loaded.examples))

`list.json` names single models, and `grids.json` models of every quality. Other people trained those with an address,
and most state no licence, so the files are for measuring only. The others are trained here, in about a minute or less.
"""

from benchmarks.published.catalogue import Case, Loaded, cases

__all__ = ["Case", "Loaded", "cases"]
