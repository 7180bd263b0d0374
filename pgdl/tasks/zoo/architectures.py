"""The families of network, as lists of layers in config.json's form."""

from typing import Any

from pgdl.tasks.zoo.spec import Recipe

Layer = dict[str, Any]


def describe_layers(recipe: Recipe, class_count: int) -> list[Layer]:
    is_residual = recipe.architecture == "resnet"
    layers = _convolution(recipe, _growing_width(recipe, 0), 3) if is_residual else []
    if recipe.architecture == "mlp":
        layers = [{"layer_name": "Flatten"}]
    for block in range(recipe.blocks):
        layers += _residual_block(recipe, block, len(layers) - 1) if is_residual else _block(recipe, block)
        if recipe.dropout:
            layers.append({"layer_name": "Dropout", "rate": recipe.dropout})
    return layers + _head(recipe, class_count)


def _block(recipe: Recipe, block: int) -> list[Layer]:
    """Halves the image, if there is one."""
    if recipe.architecture == "mlp":
        return _rectified(recipe, {"layer_name": "Dense", "units": recipe.width})
    growing = _growing_width(recipe, block)
    if recipe.architecture == "vgg":
        pool = {"layer_name": "MaxPool2D", "pool_size": 2, "padding": "same"}
        return [*_convolution(recipe, growing, 3), *_convolution(recipe, growing, 3), pool]
    if recipe.architecture == "nin":
        pointwise = _convolution(recipe, recipe.width, 1)
        return [*_convolution(recipe, recipe.width, 3, stride=2), *pointwise, *pointwise]
    return [*_convolution(recipe, growing, 3, stride=2), *_convolution(recipe, growing, 3)]


def _residual_block(recipe: Recipe, block: int, source: int) -> list[Layer]:
    """Two units of He et al. (2016): one that halves the image, with a projection as its shortcut, and a plain one."""
    width = _growing_width(recipe, block)
    layers: list[Layer] = []
    for stride in (2, 1):
        start = shortcut = source + len(layers)
        layers += [*_convolution(recipe, width, 3, stride), *_without_relu(_convolution(recipe, width, 3))]
        main = source + len(layers)
        if stride > 1:
            projection, *rest = _without_relu(_convolution(recipe, width, 1, stride))
            layers += [{**projection, "inputs": [start]}, *rest]
            shortcut = source + len(layers)
        layers += [
            {"layer_name": "Add", "inputs": [main, shortcut]},
            {"layer_name": "Activation", "activation": "relu"},
        ]
    return layers


def _without_relu(layers: list[Layer]) -> list[Layer]:
    kept = (layer for layer in layers if layer["layer_name"] != "Activation")
    return [{key: value for key, value in layer.items() if key != "activation"} for layer in kept]


def _growing_width(recipe: Recipe, block: int) -> int:
    """It doubles up to `width` in the last block. Network-in-network has `width` throughout."""
    return max(recipe.width // 2 ** (recipe.blocks - 1 - block), 1)


def _convolution(recipe: Recipe, filters: int, size: int, stride: int = 1) -> list[Layer]:
    layer = {"layer_name": "Conv2D", "filters": filters, "kernel_size": size, "strides": stride, "padding": "same"}
    return _rectified(recipe, layer)


def _rectified(recipe: Recipe, layer: Layer) -> list[Layer]:
    if not recipe.batch_norm:
        return [{**layer, "activation": "relu", "kernel_initializer": "he_normal"}]
    # Keras's momentum of 0.99 would leave the moving statistics stale after a short training.
    normalise = {"layer_name": "BatchNormalization", "momentum": 0.9}
    return [{**layer, "use_bias": False}, normalise, {"layer_name": "Activation", "activation": "relu"}]


def _head(recipe: Recipe, class_count: int) -> list[Layer]:
    if recipe.head == "average":
        scores = {"layer_name": "Conv2D", "filters": class_count, "kernel_size": 1}
        return [scores, {"layer_name": "GlobalAveragePooling2D"}]
    hidden = [{"layer_name": "Dense", "units": recipe.dense_width, "activation": "relu"}]
    logits = {"layer_name": "Dense", "units": class_count}
    return [{"layer_name": "Flatten"}, *(hidden if recipe.head == "dense" else []), logits]
