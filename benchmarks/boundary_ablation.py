"""Usage: python -m benchmarks.boundary_ablation [--data DIR] [--task TASK] [--out DIR]

Scores the parts of boundary_scaling's curve over a wide range of scales, and draws the best and worst model's curves.
"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.study import tasks_and_output
from pgdl import figures
from pgdl.selection import ScoredTask
from pgdl_scoring.ranks import kendall_tau
from pgdl_scoring.reference import Reference

SCALES = (0.4, 0.57, 0.8, 1.0)  # the last two are the measure's own


def measure_curves(task: ScoredTask) -> np.ndarray:
    """[models, directions, scales]"""
    from pgdl_ingestion.worker.dataset import load_dataset
    from pgdl_ingestion.worker.models import load_model
    from pgdl_measures.boundary_scaling import excess_errors

    assert task.inputs is not None
    dataset, folder = load_dataset(list(task.inputs.shards)), task.inputs.folder
    models = (load_model(folder / model)[0] for model in task.reference.models)
    return np.array([excess_errors(model, dataset, 25_600, SCALES, mirror=True, seed=0) for model in models])


def variants(curves: np.ndarray) -> dict[str, np.ndarray]:
    from pgdl_measures.boundary_scaling import exponent

    level, alpha = curves[..., -2:].mean(axis=(1, 2)), np.array([exponent(SCALES, u.mean(axis=0)) for u in curves])
    return {
        "level": level,
        "exponent alone": alpha,
        **{f"level x {reach}^alpha": level * reach**alpha for reach in (0.8, 1.25, 2)},
        "level at the two small scales": curves[..., :2].mean(axis=(1, 2)),
        **{
            f"level, direction {index + 1} alone": curves[:, index, -2:].mean(axis=1)
            for index in range(curves.shape[1])
        },
    }


def draw(reference: Reference, curves: np.ndarray, alpha: np.ndarray) -> Figure:
    """Among the models that fit their training data, since an underfitted one has a small gap and is not good."""
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.subplots()
    fitted = np.flatnonzero(reference.train_accuracy >= min(0.99, np.median(reference.train_accuracy)))
    axes.loglog(SCALES, curves[fitted].mean(axis=1).T, color="0.85", linewidth=0.8)
    for model, word in (
        (fitted[reference.gaps[fitted].argmax()], "worst"),
        (fitted[reference.gaps[fitted].argmin()], "best"),
    ):
        label = f"{word}: gap {reference.gaps[model]:.3f}, alpha {alpha[model]:.2f}"
        axes.loglog(SCALES, curves[model].mean(axis=0), "o-", label=label)
    axes.set_title(reference.task, parse_math=False)
    axes.set(xlabel="displacement, in nearest-neighbour distances", ylabel="excess error u")
    axes.set_xticks(SCALES, map(str, SCALES))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter("{x:.2g}")
    axes.yaxis.set_minor_formatter("{x:.2g}")
    axes.legend()
    return figure


if __name__ == "__main__":
    tasks, out = tasks_and_output(__doc__)
    for scored in tasks:
        reference, curves = scored.reference, measure_curves(scored)
        found = variants(curves)
        print(f"{reference.task}: mean exponent {found['exponent alone'].mean():.2f}")
        for name, values in found.items():
            score, tau = reference.grid.scores(reference.gaps, values), kendall_tau(reference.gaps, values)
            print(f"  {name}: {100 * score:.1f} (tau {tau or 0:.2f})", flush=True)
        figures.save(draw(reference, curves, found["exponent alone"]), out / f"{reference.task}_curves.png")
