"""Seeded random chains of convolutions and pools, at image sizes that vary, against ONNX Runtime."""

import math
import os
import random

import numpy as np
import pytest
from conftest import make_model, rand


class Network:
    def __init__(self, seed):
        self.random, self.constants, self.lines = random.Random(seed), {}, []
        self.rank = self.random.choice([1, 2, 2, 2, 3])
        self.first = self.channels = self.random.choice([1, 3, 8, 16, 24])
        self.last = "x"
        for _ in range(self.random.randint(1, 3)):
            self.random.choice([self.convolve, self.convolve, self.convolve, self.transposed, self.pool])()
            self.random.choice([self.activate, self.normalize, self.shortcut, lambda: None])()
        self.random.choice([self.activate, lambda: self.call("GlobalAveragePool")])()

    def each_axis(self, *choices):
        return self.random.choices(choices, k=self.rank)

    def call(self, operator, *args):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {operator}({', '.join([self.last, *args])})")
        self.last = name

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def groups_and_outputs(self):
        groups = self.random.choice([1, 1, self.channels, math.gcd(self.channels, 4)])
        return groups, groups * self.random.choice([1, 1, 2] if groups == self.channels > 1 else [1, 5, 16, 20, 64])

    def convolve(self):
        groups, outputs = self.groups_and_outputs()
        size, dilations = self.each_axis(1, 2, 3, 3, 5), self.each_axis(1, 1, 1, 2)
        reach = [(extent - 1) * dilation for extent, dilation in zip(size, dilations, strict=True)]
        pads = [extent // 2 for extent in reach] + [extent - extent // 2 for extent in reach]
        padding = 'auto_pad="SAME_LOWER"' if max(dilations) == 1 and self.random.random() < 0.3 else f"{pads=}"
        weights = self.constant(rand(outputs, self.channels // groups, *size) / 4)
        attributes = f"group={groups}, strides={self.each_axis(1, 1, 2)}, {dilations=}, {padding}"
        self.call(f"Conv<{attributes}>", weights, self.constant(rand(outputs)))
        self.channels = outputs

    def transposed(self):
        groups, outputs = self.groups_and_outputs()
        weights = self.constant(rand(self.channels, outputs // groups, *self.each_axis(3, 4)) / 4)
        attributes = f"group={groups}, strides={self.each_axis(1, 2, 2)}, pads={self.each_axis(0, 1) * 2}"
        self.call(f"ConvTranspose<{attributes}>", weights, self.constant(rand(outputs)))
        self.channels = outputs

    def pool(self):
        operator = self.random.choice(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
        self.call(
            f"{operator}kernel_shape={[3] * self.rank}, strides={self.each_axis(1, 2)}, pads={[1, 1] * self.rank}>"
        )

    def activate(self):
        self.call(self.random.choice(["Relu", "HardSwish", "LeakyRelu"]))

    def normalize(self):
        self.call("BatchNormalization", *[self.constant(np.abs(rand(self.channels)) + 0.5)] * 4)

    def shortcut(self):
        skipped = self.last
        self.call("Conv", self.constant(rand(self.channels, self.channels, *[1] * self.rank) / 4))
        if self.random.random() < 0.5:
            self.call("Add", skipped)
        else:
            self.call("Concat<axis=1>", skipped)
            self.channels *= 2

    def model(self):
        axes = ", ".join(["n", str(self.first), *"hwd"[: self.rank]])
        return make_model(f"(float[{axes}] x) => (float[] {self.last}) {{ {'  '.join(self.lines)} }}", **self.constants)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GAMUT_RANDOM_GRAPHS", "16"))))
def test_random_network(agrees, seed):
    network = Network(seed)
    print(*network.lines, sep="\n")
    shapes = [(1, 1, 1, 1), (2, 9, 2, 3), (1, 4, 19, 2), (3, 13, 8, 1)]
    agrees(network.model(), [{"x": rand(n, network.first, *image[: network.rank])} for n, *image in shapes])
