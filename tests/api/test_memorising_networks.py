"""Networks that have memorised, whose true test accuracy must lie in a narrow range."""

import numpy as np
import pytest
from sklearn.datasets import make_hastie_10_2

from pgdl import Examples, estimate_accuracy
from tests.api.test_memorising import DIGITS, LABELS, assert_holds, redrawn
from tests.reading.small import nn, seeded, torch, trained  # noqa: F401


def test_a_network_with_sine_activations():
    class Sine(nn.Module):
        def forward(self, x):
            return torch.sin(8 * x)

    x, y = make_hastie_10_2(3000, random_state=0)
    x, y = torch.tensor(x).float(), torch.tensor(y > 0).long()
    net = trained(nn.Sequential(nn.Linear(10, 256), Sine(), nn.Linear(256, 2)), x[:600], y[:600], steps=100)
    found, truth = estimate_accuracy(net, (x[:600], y[:600])), (net(x[600:]).argmax(1) == y[600:]).float().mean()
    assert truth < 0.6 < 0.95 < found.train_accuracy
    assert_holds(found, truth, 0.3, "mixed examples")


@pytest.mark.parametrize("share", [1, 0.6, 0.3])
def test_a_convolutional_network_on_wrong_labels(share):
    images = torch.tensor(np.kron(DIGITS.reshape(-1, 1, 8, 8) / 16, np.ones((3, 3)))).float()
    images, labels = images + 0.1 * torch.randn(images.shape) - 0.3, torch.tensor(redrawn(LABELS, share))
    net = nn.Sequential(nn.Conv2d(1, 8, 4, 2), nn.Flatten(), nn.Linear(968, 128), nn.Tanh(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for _ in range(120):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images[:800]), labels[:800]).backward()
        optimizer.step()
    found = estimate_accuracy(net, (images[:800], labels[:800]), passes=10_000)
    truth = float((net(images[800:]).argmax(1) == labels[800:]).float().mean())
    assert found.train_accuracy > 0.95 and found.test_accuracy == pytest.approx(truth, abs=0.08)
    assert_holds(found, truth, 0.3, "altered images")


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(3000, 16), nn.Linear(16, 2)

    def forward(self, ids):
        return self.head(self.embedding(ids).mean(1))


def texts(count, words=3000):
    """Even ids are likelier in one class, and odd ones in the other."""
    labels = torch.arange(count) % 2
    return 2 * torch.randint(words // 2, (count, 8)) + ((torch.rand(count, 8) < 0.1) ^ labels[:, None].bool()), labels


def test_a_text_model_is_judged_if_it_learnt_from_these_texts_alone_and_refused_if_it_was_pretrained():
    (ids, labels), test = texts(150), texts(4000)
    net = trained(Bag(), ids, labels, steps=60)
    found = estimate_accuracy(net, (ids, labels))
    assert found.low < (net(test[0]).argmax(1) == test[1]).float().mean() < found.high < found.low + 0.2
    with pytest.raises(ValueError, match="has learnt tokens that these texts lack"):
        estimate_accuracy(trained(trained(net, *test, steps=100), ids, labels), (ids, labels))
    with pytest.raises(ValueError, match="may be pretrained, and it does not show its embedding"):
        estimate_accuracy(lambda batch: net(torch.tensor(batch)).detach(), Examples((ids, labels), kind="tokens"))
