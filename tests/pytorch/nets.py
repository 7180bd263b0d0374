"""Networks as PyTorch users write them."""

import itertools

import torch
import torch.nn.functional as F
from torch import nn


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = (
            nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
            if stride > 1
            else None
        )

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class ResNet18(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        )
        widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        self.blocks = nn.Sequential(*(BasicBlock(a, b, b // a) for a, b in itertools.pairwise(widths)))
        self.pool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(widths[-1], 3)

    def forward(self, x):
        return self.fc(torch.flatten(self.pool(self.blocks(self.stem(x))), 1))


def unit(inputs, outputs, size=1, stride=1, groups=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU6(True),
    )


class InvertedResidual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.skips, wide = stride == 1 and inputs == outputs, 3 * inputs
        self.conv = nn.Sequential(unit(inputs, wide), unit(wide, wide, 3, stride, wide), *unit(wide, outputs)[:2])

    def forward(self, x):
        return x + self.conv(x) if self.skips else self.conv(x)


class MobileNetV2(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        shapes = [(1, 1, 1), (1, 2, 2), (2, 2, 1), (2, 3, 2), (3, 3, 1)]
        blocks = [InvertedResidual(a * width, b * width, stride) for a, b, stride in shapes]
        self.features = nn.Sequential(unit(3, width, 3, 2), *blocks, unit(3 * width, 16))
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(16, 3))

    def forward(self, x):
        return self.classifier(F.adaptive_avg_pool2d(self.features(x), 1).reshape(x.shape[0], -1))


class DenseNet(nn.Module):
    def __init__(self, width=4):
        super().__init__()

        def convolution(inputs, outputs, size):
            return nn.Sequential(
                nn.BatchNorm2d(inputs), nn.ReLU(True), nn.Conv2d(inputs, outputs, size, padding=size // 2)
            )

        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.ModuleList(nn.Sequential(convolution(n * width, 8, 1), convolution(8, width, 3)) for n in (1, 2, 3))
            for _ in "ab"
        )
        self.transitions = nn.ModuleList(convolution(4 * width, width, 1) for _ in "ab")
        self.fc = nn.Linear(width, 3)

    def forward(self, x):
        x = self.stem(x)
        for block, transition in zip(self.blocks, self.transitions, strict=True):
            features = [x]
            for layer in block:
                features.append(F.dropout(layer(torch.cat(features, 1)), 0.1, self.training))
            x = F.avg_pool2d(transition(torch.cat(features, 1)), 2)
        return F.log_softmax(self.fc(F.relu(x).mean([2, 3]).view(x.size(0), -1)), dim=1)


class OneBlock(nn.Sequential):
    def __init__(self, width=4):
        super().__init__(BasicBlock(3, width, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 3))


class OneUnit(nn.Sequential):
    def __init__(self, width=4):
        super().__init__(unit(3, width, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(width, 3))


def settled(net, inputs):
    """With batch norm statistics of its own, and in training mode."""
    with torch.no_grad():
        for _ in range(20):
            net(inputs)
    return net


def build(hyperparameters):
    return globals()[hyperparameters["net"]](hyperparameters["width"])
