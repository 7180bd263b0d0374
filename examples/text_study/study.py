"""The study's model, and the function that `pgdl compare --load study.py:load` calls for each row of runs.csv."""

from typing import Any

import torch
from texts import PACKAGES, VOCABULARY, splits
from torch import nn


class Classifier(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width, padding_idx=0)
        self.encoder = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout, batch_first=True)
        self.head = nn.Linear(width, len(PACKAGES))

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = self.encoder(self.embedding(input_ids), src_key_padding_mask=attention_mask == 0)
        return self.head((hidden * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True))


def load(run: dict[str, Any]) -> tuple[nn.Module, Any]:
    model = Classifier(run["width"], run["dropout"])
    model.load_state_dict(torch.load(run["checkpoint"]))
    return model, splits()[0]
