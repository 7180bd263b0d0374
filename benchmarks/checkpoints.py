"""Usage: python -m benchmarks.checkpoints SPEC.toml [--source PATH] [--train-size N]

Trains the spec's first network with Adam at a constant rate, and estimates its test accuracy along the way.
"""

import argparse
import dataclasses

import pgdl
from pgdl.commands.arguments import path
from pgdl.in_process import start_tensorflow
from pgdl.zoo.spec import read_spec
from pgdl_ingestion.options import count, exit_status

EPOCHS = (1, 2, 3, 5, 8, 12, 16, 20, 25, 30)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=path)
    parser.add_argument("--source", type=path)
    parser.add_argument("--train-size", type=count)
    options = parser.parse_args()
    start_tensorflow()
    import tensorflow as tf

    from pgdl.zoo.architectures import describe_layers
    from pgdl.zoo.examples import prepare_examples
    from pgdl.zoo.training import evaluator
    from pgdl_ingestion.worker.models import build_model

    spec = read_spec(options.spec)
    data, recipe = (
        dataclasses.replace(spec.data, train_size=options.train_size or spec.data.train_size),
        spec.recipes()[0],
    )
    train, test = prepare_examples(data, options.source or options.spec.parent / data.path, seed=1)
    tf.keras.utils.set_random_seed(1)
    model = build_model(describe_layers(recipe, train.labels.max() + 1), list(train.images.shape[1:]))
    model.compile(tf.keras.optimizers.Adam(0.003), tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    dataset, evaluate, rows = tf.data.Dataset.from_tensor_slices(tuple(train)), evaluator(model), []
    for start, epoch in zip((0, *EPOCHS), EPOCHS, strict=False):
        model.fit(*train, batch_size=32, initial_epoch=start, epochs=epoch, verbose=0)
        found, true = pgdl.estimate_accuracy(model, dataset), evaluate(test)[0]
        rows.append((found.test_accuracy, epoch, true))
        print(f"epoch {epoch}: train {found.train_accuracy:.1%}, estimate {found.test_accuracy:.1%}, test {true:.1%}")
    _, epoch, true = max(rows)
    lost = max(row[2] for row in rows) - true
    print(f"The estimate picks epoch {epoch}, which is {100 * lost:.1f} points from the best.")
    return 0


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
