"""`pgdl data import`."""

import argparse
import shlex
from pathlib import Path

from pgdl.cli.arguments import add_table_options, add_test_size, path, table_choices
from pgdl.cli.console import wrapped
from pgdl.in_process import start_tensorflow
from pgdl.resources import LOCAL_DATA
from pgdl_ingestion.worker.loader_backend import forgetting_imports


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=path, metavar="TABLE", help="CSV or .xlsx, with one row per run")
    parser.add_argument("--train", type=path, required=True, metavar="PATH", help="an .npz with x and y, or images")
    parser.add_argument("--test", type=path, metavar="PATH", help="likewise; not needed if the table has test_acc")
    parser.add_argument("--name", help="the task's (default: the table's)")
    parser.add_argument("--data", "--out", type=path, default=LOCAL_DATA, metavar="DIR", help="default: public_data/")
    parser.add_argument("--model", metavar="FILE.py:FUNCTION", help="for PyTorch state dicts: builds a row's module")
    text = "of pixels from 0 to 255 (default: raw for an .npz, else unit)"
    parser.add_argument("--scale", choices=("unit", "standardised", "raw"), help=text)
    text = "of class folders: natural has A2 before A10, text after it (default: as the checkpoints show)"
    parser.add_argument("--class-order", choices=("natural", "text"), help=text)
    text = "accept a test set that overlaps the training set, is scaled otherwise, or is easier"
    parser.add_argument("--trust-test", action="store_true", help=text)
    add_table_options(parser, ("checkpoint", "initial_checkpoint", "train_acc", "test_acc"))
    add_test_size(parser)


def run(options: argparse.Namespace) -> int:
    from pgdl.tasks.importing.own_examples import is_npz, read_examples
    from pgdl.tasks.importing.plan import read_plan, require_task_name

    name = options.name or options.table.stem
    data: Path = options.data.parent if options.data.name == "input_data" else options.data
    require_task_name(name)
    plan = read_plan(options.table, table_choices(options), has_test_set=options.test is not None)
    train, test, scale = read_examples(options.train, options.test, options.scale, options.class_order)
    scaled = f"Inputs run from {train.inputs.min():.3g} to {train.inputs.max():.3g} (--scale {scale})."
    print("\n".join(map(wrapped, [*plan.notes, scaled])), flush=True)

    start_tensorflow()
    from pgdl.tasks.importing.build import Import, import_task
    from pgdl.tasks.importing.checkpoints import choose_reader

    with forgetting_imports():
        reader = choose_reader([run.checkpoint for run in plan.runs], options.model, images=not is_npz(options.train))
        reference, warnings = import_task(Import(plan, train, test, reader, options.trust_test), name, data)
    gaps = reference.gaps
    lines = [f"{name}: {len(gaps)} models, with gaps from {gaps.min():.3f} to {gaps.max():.3f}.", reference.caveat]
    lines += [f"warning: {text}" for text in (*warnings, *reference.doubts)]
    print("\n".join(wrapped(line) for line in lines if line))
    print(f"To compare measures on it:\n  {shlex.join(['pgdl', 'compare', '--data', str(data), '--task', name])}")
    return 0
