"""Trains twelve small text classifiers, and writes their checkpoints and runs.csv into the working directory."""

import itertools
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from study import Classifier
from texts import splits


def padded(examples: list[dict[str, Any]]) -> tuple[torch.Tensor, torch.Tensor]:
    ids = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(example["input_ids"]) for example in examples], batch_first=True
    )
    return ids, torch.tensor([example["label"] for example in examples])


def trained(width: int, dropout: float, epochs: int) -> Classifier:
    torch.manual_seed(0)
    model, (ids, labels) = Classifier(width, dropout), padded(splits()[0])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        for batch in torch.randperm(len(ids)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(ids[batch], ids[batch] > 0), labels[batch]).backward()
            optimizer.step()
    return model.eval()


def accuracy(model: Classifier, examples: list[dict[str, Any]]) -> float:
    ids, labels = padded(examples)
    return (model(ids, ids > 0).argmax(1) == labels).double().mean().item()


if __name__ == "__main__":
    Path("checkpoints").mkdir(exist_ok=True)
    rows, (train, test) = [], splits()
    for number, (width, dropout, epochs) in enumerate(itertools.product((8, 32), (0.0, 0.3), (2, 4, 8))):
        model, checkpoint = trained(width, dropout, epochs), f"checkpoints/{number}.pt"
        torch.save(model.state_dict(), checkpoint)
        rows.append((checkpoint, width, dropout, epochs, accuracy(model, train), accuracy(model, test), len(test)))
    columns = ["checkpoint", "width", "dropout", "epochs", "train_acc", "test_acc", "test_size"]
    pd.DataFrame(rows, columns=columns).to_csv("runs.csv", index=False)
