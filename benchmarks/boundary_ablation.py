"""Usage: python -m benchmarks.boundary_ablation [--data DIR] [--task TASK] [--out DIR]

Scores the parts of boundary_scaling's curve over a wide range of scales, and draws the best and worst model's curves.
It also writes the measure's values for a second seed.
"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.study import tasks_and_output
from pgdl.papers import figures
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import write_json
from pgdl_scoring.kendall import kendall_tau
from pgdl_scoring.reference import Reference

SCALES = [0.01, 0.18, 0.35, 0.7, 1.4, 2.8]
OWN = slice(2, 5)  # the measure's own scales
SEED = 1  # not the default, on which the measure was tuned


def measure_curves(task: ScoredTask) -> tuple[np.ndarray, np.ndarray]:
    """u as [models, kinds of blend, scales], and each model's excess error on mirror images."""
    from pgdl_ingestion.worker.dataset import load_dataset
    from pgdl_ingestion.worker.models import load_model
    from pgdl_measures.measures.boundary_scaling.complexity import excess_errors

    assert task.inputs is not None
    dataset, folder = load_dataset(list(task.inputs.shards)), task.inputs.folder
    models = (load_model(folder / model)[0] for model in task.reference.models)
    curves, mirror_excess = zip(*(excess_errors(m, dataset, 25_600, SCALES, True, SEED) for m in models), strict=True)
    return np.array(curves), np.array(mirror_excess)


def variants(curves: np.ndarray, combined: np.ndarray) -> dict[str, np.ndarray]:
    from pgdl_measures.measures.boundary_scaling.complexity import exponent

    level, alpha = combined[:, OWN].mean(axis=1), np.array([exponent(SCALES[OWN], u[OWN]) for u in combined])
    return {
        "level": level,
        "exponent alone": alpha,
        **{f"level x {reach}^alpha": level * reach**alpha for reach in (0.5, 2)},
        "no noise": combined[:, 0],
        "overlays alone": curves[:, 0, OWN].mean(axis=1),
        "patchworks alone": curves[:, -1, OWN].mean(axis=1),
        "both, equally": curves[..., OWN].mean(axis=(1, 2)),
    }


def draw(reference: Reference, curves: np.ndarray, alpha: np.ndarray) -> Figure:
    """Among the models that fit their training data, since an underfitted one has a small gap and is not good."""
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.subplots()
    fitted = np.flatnonzero(reference.train_accuracy >= min(0.99, np.median(reference.train_accuracy)))
    axes.loglog(SCALES[1:], curves[fitted, 1:].T, color="0.85", linewidth=0.8)
    for model, word in (
        (fitted[reference.gaps[fitted].argmax()], "worst"),
        (fitted[reference.gaps[fitted].argmin()], "best"),
    ):
        label = f"{word}: gap {reference.gaps[model]:.3f}, alpha {alpha[model]:.2f}"
        axes.loglog(SCALES[1:], curves[model, 1:], "o-", label=label)
    axes.set_title(reference.task, parse_math=False)
    axes.set(xlabel="noise eps, in standard deviations of each channel", ylabel="excess error u")
    axes.set_xticks(SCALES[1:], map(str, SCALES[1:]))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter("{x:.2g}")
    axes.yaxis.set_minor_formatter("{x:.2g}")
    axes.legend()
    return figure


if __name__ == "__main__":
    tasks, out = tasks_and_output(__doc__)
    from pgdl_measures.measures.boundary_scaling.complexity import combine

    for scored in tasks:
        reference, (curves, mirror_excess) = scored.reference, measure_curves(scored)
        combined = np.array(list(map(combine, curves, mirror_excess)))
        found = variants(curves, combined)
        values_by_model = dict(zip(reference.models, found["level"].tolist(), strict=True))
        write_json(out / f"seed_{SEED}" / f"{reference.task}.predict", values_by_model)
        print(f"{reference.task}: mean exponent {found['exponent alone'].mean():.2f}")
        for name, values in found.items():
            score, tau = reference.grid.scores(reference.gaps, values), kendall_tau(reference.gaps, values)
            print(f"  {name}: {100 * score:.1f} (tau {tau or 0:.2f})", flush=True)
        figures.save(draw(reference, combined, found["exponent alone"]), out / f"{reference.task}_curves.png")
