"""A generalization measure in PyTorch. It runs as it is: replace the body with your idea.

`model` is an nn.Module in evaluation mode, on the GPU if there is one, and returns logits. `model.initial_weights` is
its state dict before training, if the task has that. `dataset` gives pairs of an input, channels first, and a label.
"""

import torch
from torch.utils.data import DataLoader, Dataset, Subset

FRAMEWORK = "torch"


def complexity(
    model: torch.nn.Module, dataset: Dataset, examples: int = 2000, noise: float = 0.3, seed: int = 0
) -> float:
    """Returns one number, which should rise with the gap between training and test accuracy.

    The keyword arguments are the settings: try `--set noise=0.5`, or `pgdl sweep`.
    This example is the share of training examples that the model gets wrong under Gaussian noise.
    """
    generator, device = torch.Generator().manual_seed(seed), next(model.parameters()).device
    chosen = torch.randperm(len(dataset), generator=generator)[:examples].tolist()
    wrong = 0
    with torch.no_grad():
        for inputs, labels in DataLoader(Subset(dataset, chosen), batch_size=128):
            noisy = inputs + noise * inputs.std() * torch.randn(inputs.shape, generator=generator)
            wrong += int((model(noisy.to(device)).argmax(1).cpu() != labels).sum())
    return wrong / len(chosen)
