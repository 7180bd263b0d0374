"""Models that have memorised or underfitted, whose true test accuracy must lie in a narrow range."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_hastie_10_2
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import pgdl
from tests.measures.test_gap_estimate import clusters
from tests.reading.small import nn, seeded, torch, trained  # noqa: F401

DIGITS, LABELS = load_digits(return_X_y=True)
TRAIN, TEST = (DIGITS[::2], LABELS[::2]), (DIGITS[1::2], LABELS[1::2])


def assert_holds(found, truth, width, method):
    assert found.low <= truth <= found.high <= found.low + width
    assert found.method == method and found.gap >= 0


def redrawn(labels, share, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(labels)) < share, rng.integers(labels.max() + 1, size=len(labels)), labels)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(random_state=0), DecisionTreeClassifier(max_depth=5, random_state=0), SVC(C=10, gamma=1)],
    ids=["tree", "shallow tree", "memorising SVM"],
)
def test_estimators_on_the_digits(model):
    assert_holds(pgdl.estimate_accuracy(model.fit(*TRAIN), TRAIN), model.score(*TEST), 0.15, "cross-validation")


def test_a_memorising_svm_as_a_bare_function():
    model = SVC(C=10, gamma=1).fit(*TRAIN)
    found = pgdl.estimate_accuracy(lambda batch: model.decision_function(batch), TRAIN, passes=2048)
    assert_holds(found, model.score(*TEST), 0.35, "mixed examples")


def test_a_network_with_sine_activations():
    class Sine(nn.Module):
        def forward(self, x):
            return torch.sin(8 * x)

    x, y = make_hastie_10_2(3000, random_state=0)
    x, y = torch.tensor(x).float(), torch.tensor(y > 0).long()
    net = trained(nn.Sequential(nn.Linear(10, 256), Sine(), nn.Linear(256, 2)), x[:600], y[:600], steps=100)
    found, truth = pgdl.estimate_accuracy(net, (x[:600], y[:600])), (net(x[600:]).argmax(1) == y[600:]).float().mean()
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
    found = pgdl.estimate_accuracy(net, (images[:800], labels[:800]), passes=10_000)
    truth = float((net(images[800:]).argmax(1) == labels[800:]).float().mean())
    assert found.train_accuracy > 0.95 and found.test_accuracy == pytest.approx(truth, abs=0.08)
    assert_holds(found, truth, 0.3, "altered images")


@pytest.mark.parametrize("share", [0.3, 1])
def test_nearest_neighbours_on_wrong_labels(share):
    train, test = (TRAIN[0], redrawn(TRAIN[1], share)), (TEST[0], redrawn(TEST[1], share, 1))
    model = KNeighborsClassifier(1).fit(*train)
    assert_holds(pgdl.estimate_accuracy(model, train, refit=False), model.score(*test), 0.2, "mixed examples")


@pytest.mark.parametrize("weights", [(0.5, 0.5), (0.85, 0.1, 0.05)])
def test_a_forests_gap_is_found_from_its_answers_alone(weights):
    train, test = clusters(1000, weights=weights), clusters(5000, weights=weights, seed=1)
    forest = RandomForestClassifier(50, random_state=0).fit(*train)
    gap = forest.score(*train) - forest.score(*test)
    assert gap > 0.1 and pgdl.measure("gap_estimate", forest, train, refit=False) == pytest.approx(gap, abs=0.04)


def test_models_that_all_fit_one_table_are_ranked_whatever_their_order():
    models = [SVC(C=100, gamma=gamma).fit(*TRAIN) for gamma in (0.001, 0.008, 0.012, 0.03)]
    assert {model.score(*TRAIN) for model in models} == {1}
    there, back = (
        [pgdl.measure("gap_estimate", model, TRAIN, refit=False, passes=2048) for model in order]
        for order in (models, models[::-1])
    )
    assert there == back[::-1] and list(np.argsort(there)) == list(np.argsort([-own.score(*TEST) for own in models]))
