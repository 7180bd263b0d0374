"""A measure of the study's own: the model's mean confidence on its training examples."""

from typing import Any

import torch


def complexity(model: torch.nn.Module, dataset: list[dict[str, Any]]) -> float:
    """It gets the very objects that `load` returned."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(example["input_ids"]) for example in dataset], batch_first=True)
    with torch.no_grad():
        return model(ids, ids > 0).softmax(1).amax(1).mean().item()
