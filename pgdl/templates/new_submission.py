"""A generalization measure. It runs as it is, on any task or study: replace the body with your idea.

`opened` gives any Keras or PyTorch model and its data one interface, in NumPy. The tutorial lists the rest of it.

    training.sample(count, seed)             inputs and labels, the same for every model
    network.logits(inputs)                   in inference mode, beneath any final softmax
    network.activations(inputs, positions)   position 0 is the input, and i + 1 the output of network.layers[i]
    network.gradients(inputs, labels)        of each example's margin
    network.weights()                        a list of arrays
"""

from typing import Any

import numpy as np

from pgdl_measures import margins, opened


def complexity(model: Any, dataset: Any, examples: int = 2000, noise: float = 0.3, seed: int = 0) -> float:
    """Returns one number, which should rise with the gap between training and test accuracy.

    The keyword arguments are the settings: try `--set noise=0.4`, or `pgdl sweep`. To try many variants in
    one run, return a dict of numbers.
    This example is minus the mean margin, with a share of another training example mixed into each as noise.
    """
    network, training = opened(model, dataset, for_mixing=True)
    inputs, labels = training.sample(examples, seed)
    others = inputs[np.random.RandomState(seed).permutation(len(inputs))]
    return -float(margins(network.logits((1 - noise) * inputs + noise * others), labels).mean())
