"""A small trained classifier in PyTorch, and ways to write it anew."""

import copy
import functools

import numpy as np
import pytest

from tests.networks.checks import needs_torch

torch = needs_torch()
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def clusters(shape, count=240, classes=3):
    rng = np.random.default_rng(1)
    labels = rng.integers(classes, size=count)
    inputs = rng.normal(size=(classes, *shape))[labels] + 1.3 * rng.normal(size=(count, *shape))
    return torch.tensor(inputs, dtype=torch.float32), torch.tensor(labels)


def trained(net, *data, steps=25, loss=F.cross_entropy):
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(net(*data[:-1]), data[-1]).backward()
        optimizer.step()
    return net.eval()


def error(logits, labels):
    return pytest.approx(np.mean(np.asarray(logits.argmax(1)) != np.asarray(labels)))


def squares(weights):
    return pytest.approx(sum(own.detach().double().square().sum().item() for own in weights))


class Net(nn.Module):
    """`function(x, *parts)`"""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


X, Y = clusters((10,))


@functools.cache
@torch.random.fork_rng([])
def _dense():
    torch.manual_seed(1)
    return trained(nn.Sequential(nn.Linear(10, 12), nn.ReLU(), nn.Linear(12, 9), nn.ReLU(), nn.Linear(9, 3)), X, Y)


def dense():
    return copy.deepcopy(_dense())


def library(name):
    return pytest.importorskip(name, reason=f"needs {name}, which .ci/run installs")
