"""The competition's baseline in PyTorch: the Jacobian's mean square, averaged over layers."""

import torch
from torch.utils.data import DataLoader, Dataset, Subset

FRAMEWORK = "torch"


def complexity(
    model: torch.nn.Module, dataset: Dataset, batches: int = 33, batch_size: int = 16, seed: int = 0
) -> float:
    device = next(model.parameters()).device
    first = Subset(dataset, range(min(batches * batch_size, len(dataset))))
    return float(torch.stack([mean_square(model, x.to(device)) for x, _ in DataLoader(first, batch_size)]).mean())


def mean_square(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """The mean, over the layers' inputs, of the mean squared entry of d logits / d (that input)."""
    values = [inputs.requires_grad_()]

    def keep(module: torch.nn.Module, arguments: object, output: torch.Tensor) -> torch.Tensor:
        values.append(output.view_as(output))  # a tensor of its own, even where dropout hands its input on
        return values[-1]

    hooks = [layer.register_forward_hook(keep) for layer in model.children()]
    logits = model(inputs)
    for hook in hooks:
        hook.remove()
    rows = (torch.autograd.grad(column.sum(), values[:-1], retain_graph=True) for column in logits.unbind(1))
    return torch.stack([gradient.square().mean() for row in rows for gradient in row]).mean()
