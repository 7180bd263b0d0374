"""Trains a spec's grid in a hidden folder, model by model, and publishes it once it is whole."""

import hashlib
import json
import math
import shutil
from pathlib import Path
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from pgdl.tasks.publishing import publish_task, staging_dir
from pgdl.tasks.sources import Split
from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.examples import prepare_examples
from pgdl.tasks.zoo.resume import metrics_path, places, set_finished_aside, take_finished
from pgdl.tasks.zoo.spec import Recipe, ZooSpec, recipes_of
from pgdl.tasks.zoo.training import evaluator, train
from pgdl_ingestion.files import InputError, read_json, write_json
from pgdl_ingestion.worker.models import build_model
from pgdl_scoring.design import ALL_COLUMNS
from pgdl_scoring.reference import DESIGN_FILE

FORMAT_VERSION = 1


def build_task(spec: ZooSpec, source: Path, out: Path) -> dict[str, Any]:
    """Writes the task under `out`, and returns its model_configs.json."""
    train_split, test_split = prepare_examples(spec.data, source, spec.seed)
    origin = _origin(spec, train_split, test_split)
    published = out / "reference_data" / spec.name
    with staging_dir(out, spec.name) as work:
        writer = TaskWriter.in_staging_dir(work)
        if (out / "input_data" / spec.name).exists():
            _require_same(origin, published / "zoo.json", out / "input_data" / spec.name)
            return read_json(published / "model_configs.json")
        if writer.inputs.exists():
            set_finished_aside(work, _earlier_recipes(origin, work))
        write_json(work / "zoo.json", origin)

        writer.examples("train", *train_split)
        if spec.data.test_shards:
            writer.examples("test", *test_split)
        if spec.data.credit:
            (writer.inputs / "LICENSE").write_text(spec.data.credit, encoding="utf-8")

        runs, diverged = {}, []
        recipes = spec.recipes()
        kept_at = places(work, recipes)
        for number, recipe in enumerate(tqdm(recipes, desc=spec.name, unit="model", disable=None)):
            hyperparameters = {name: getattr(recipe, name) for name in spec.grid}
            metrics = take_finished(work, number, kept_at[number])
            if metrics is None:
                metrics = _train_model(recipe, train_split, test_split, spec.seed_of(number), writer, f"model_{number}")
            if metrics is None:
                diverged.append(", ".join(f"{name} = {value}" for name, value in hyperparameters.items()))
            else:
                write_json(metrics_path(work, number), metrics)
                runs[number] = hyperparameters, metrics
        if diverged:
            raise InputError(
                f"{spec.name}: training diverged for {len(diverged)} of {len(diverged) + len(runs)} models: "
                f"{'; '.join(diverged[:3])}. Lower that learning rate in the spec, and run again: "
                "finished models whose recipe stays the same are kept."
            )

        configs = writer.runs(runs)
        if spec.seeds > 1:
            write_json(writer.reference / DESIGN_FILE, {"format_version": FORMAT_VERSION, "bins": {ALL_COLUMNS: 0}})
        shutil.copy(work / "zoo.json", writer.reference)
        publish_task(work, out, spec.name)
    return configs


def _origin(spec: ZooSpec, *splits: Split) -> dict[str, Any]:
    """What decides the trained models. The examples stand for the source, which may move."""
    examples = hashlib.sha256()
    for split in splits:
        examples.update(split.images.tobytes())
        examples.update(split.labels.tobytes())
    recipe = {"seed": spec.seed, "fixed": spec.fixed, "grid": list(spec.grid.items())}
    recipe |= {"seeds": spec.seeds} if spec.seeds > 1 else {}
    return json.loads(json.dumps({"format_version": FORMAT_VERSION, **recipe, "examples": examples.hexdigest()}))


def _require_same(origin: dict[str, Any], record: Path, folder: Path) -> None:
    if not record.exists() or read_json(record) != origin:
        raise InputError(f"{folder}: was made from another spec or other data. Rename the task, or move that folder.")


def _earlier_recipes(origin: dict[str, Any], work: Path) -> list[Recipe]:
    """Of an unfinished run. Its grid may differ, but not its examples or its seed."""
    earlier = read_json(work / "zoo.json") if (work / "zoo.json").exists() else {}
    if any(earlier.get(key) != origin[key] for key in ("examples", "seed")):
        raise InputError(f"{work}: was made from other data or another seed. Rename the task, or move that folder.")
    return recipes_of(earlier["fixed"], dict(earlier["grid"]), earlier.get("seeds", 1))


def _train_model(
    recipe: Recipe, train_split: Split, test_split: Split, seed: int, writer: TaskWriter, name: str
) -> dict[str, float] | None:
    """The model's metrics, or None if it diverged."""
    tf.keras.backend.clear_session()
    tf.keras.utils.set_random_seed(seed)
    layers = describe_layers(recipe, class_count=int(max(train_split.labels.max(), test_split.labels.max())) + 1)
    input_shape = list(train_split.images.shape[1:])
    model = build_model(layers, input_shape)
    writer.model(name, stack_config(layers, input_shape), model, initial=True)
    epochs = train(model, recipe, train_split)
    evaluate = evaluator(model)
    (train_acc, train_loss), (test_acc, test_loss) = evaluate(train_split), evaluate(test_split)
    if not math.isfinite(train_loss + test_loss):
        return None
    writer.model(name, stack_config(layers, input_shape), model)
    return {
        "train_acc": train_acc,
        "test_acc": test_acc,
        "train_loss": train_loss,
        "test_loss": test_loss,
        "test_size": len(test_split.labels),
        "epochs": epochs,
    }
