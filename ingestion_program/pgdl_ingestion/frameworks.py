"""Which framework a submission is written for, and what can be known of that before a worker starts."""

from __future__ import annotations

import ast
from pathlib import Path

from .files import InputError, read_json

TENSORFLOW, TORCH = "tensorflow", "torch"
LOADER = "loader"  # in place of a framework, where the user's own function loads each model
TORCH_IS_MISSING = "Install it with `make setup TORCH=1`, or with pgdl's `torch` extra."

_POOLS = ("MaxPool", "MaxPooling", "AvgPool", "AveragePooling")
_CONVOLUTIONS = ("Conv", "Convolution", "DepthwiseConv", "SeparableConv")
_RANKED = (*_CONVOLUTIONS, *_POOLS, "ZeroPadding", "Cropping", "UpSampling", "SpatialDropout")
TORCH_LAYERS = {
    *(f"{stem}{rank}D" for stem in _RANKED for rank in "123"),
    *(f"Global{stem}{rank}D" for stem in _POOLS for rank in "123"),
    *("Dense", "Flatten", "Reshape", "Permute", "InputLayer", "Identity", "Dropout", "Rescaling", "Normalization"),
    *("BatchNormalization", "LayerNormalization", "GroupNormalization"),
    *("Activation", "ReLU", "LeakyReLU", "PReLU", "ELU", "Softmax"),
    *("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"),
    *("AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization"),
    *(f"Random{name}" for name in ("Flip", "Rotation", "Translation", "Zoom", "Contrast", "Brightness")),
    *("Padding", "Slice", "AdaptivePooling", "Elementwise"),
}


def framework_named(value: object) -> str:
    return TORCH if isinstance(value, str) and value.lower() in (TORCH, "pytorch") else TENSORFLOW


def declared_framework(source: bytes) -> str:
    """Read without running it, since the worker must start the right one first. It reports a syntax error."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return TORCH if b'FRAMEWORK = "torch"' in source else TENSORFLOW
    declared = None
    for statement in statements:
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        if any(isinstance(target, ast.Name) and target.id == "FRAMEWORK" for target in targets):
            declared = getattr(getattr(statement, "value", None), "value", None)
    return framework_named(declared)


def layers_that_torch_lacks(config: Path) -> set[str]:
    """A config that cannot be read is left to the worker too."""
    try:
        return {layer["layer_name"] for layer in read_json(config)["model_config"]} - TORCH_LAYERS
    except (InputError, KeyError, TypeError):
        return set()
