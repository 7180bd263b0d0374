"""One residual network, wrapped in all the ways that people wrap theirs."""

import functools

import numpy as np

SHAPE, CLASSES = (8, 8, 3), 3
RNG = np.random.default_rng(0)
INPUTS = np.float32(RNG.uniform(size=(96, *SHAPE)))
FORMS = ("flat", "swapped", "plus", "nested", "stacked", "softmax layer", "softmax activation", "log softmax")


def residual(keras, form="flat", classes=CLASSES, last=None, seed=0):
    layers, weighted = keras.layers, []

    def kept(layer):
        weighted.append(layer)
        return layer

    def add(first, second):
        return (
            first + second
            if form == "plus"
            else layers.Add()([second, first] if form == "swapped" else [first, second])
        )

    def body(x):
        x = layers.ReLU()(kept(layers.BatchNormalization())(kept(layers.Conv2D(4, 3, padding="same"))(x)))
        shared = kept(layers.Conv2D(4, 3, padding="same", activation="tanh"))
        x = add(shared(shared(x)), x)
        twins = [kept(layers.Conv2D(6, 3, 2, "same", activation="relu"))(x) for _ in range(2)]
        x = layers.Concatenate()([add(*twins), layers.MaxPool2D()(x)])
        return add(kept(layers.Conv2D(5, 3, padding="same"))(x), kept(layers.Conv2D(5, 1))(x))

    inputs, inner = keras.Input(SHAPE), keras.Input(SHAPE)
    base = keras.Model(inner, body(inner)) if form in ("nested", "stacked") else body
    head = [layers.Flatten(), layers.Dense(classes, "softmax" if form == "softmax activation" else last)]
    head += {"softmax layer": [layers.Softmax()], "log softmax": [layers.Activation("log_softmax")]}.get(form, [])
    if form == "stacked":
        model = keras.Sequential([inputs, base, keras.Sequential(head)])
    else:
        outputs = base(inputs)
        for layer in head:
            outputs = layer(outputs)
        model = keras.Model(inputs, outputs)
    rng = np.random.default_rng(seed)
    for layer in [*weighted, head[1]]:
        layer.set_weights(
            [rng.normal(0, 0.2, w.shape) if w.ndim > 1 else rng.uniform(0.1, 0.5, w.shape) for w in layer.get_weights()]
        )
    # Centred, so that every class is predicted.
    is_flat = form == "flat" and last is None
    head[1].bias.assign(-np.mean(model(INPUTS), 0) if is_flat else _centring_bias(keras, classes, seed))
    model.initial_weights = [0.5 * weights for weights in model.get_weights()]
    return model


@functools.cache
def _centring_bias(keras, classes, seed):
    return residual(keras, classes=classes, seed=seed).layers[-1].bias.numpy()


def labelled_by(model, inputs=INPUTS):
    outputs = np.asarray(model(inputs))
    return inputs, outputs.argmax(1) if outputs.shape[1] > 1 else np.int64(outputs[:, 0] > 0)
