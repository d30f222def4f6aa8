"""Many small networks of one shape, run and differentiated as one.

Samples lie along the last axis: on a CPU, narrow layers are several times faster that way.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

Layers = list[tuple[Tensor, Tensor]]
"""Weights (K, out, in) and biases (K, out, 1) of K networks."""

# On a CPU, ELU or tanh takes twice as long as the matrix product before it.
ACTIVATION = "relu"


def product_dtype(device: torch.device) -> torch.dtype:
    """The type of the learner's matrix products. Parameters and their moments stay in float32.

    A CPU with bfloat16 instructions multiplies three times as fast. A GPU waits for launches.
    """
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def initial_parameters(sizes: list[int], random: torch.Generator) -> Tensor:
    """(P,): one network, flat. Its first outputs are close to zero."""
    parts = []
    for layer, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        gain = 0.01 if layer == len(sizes) else 1.0
        weight = torch.randn(inputs * outputs, generator=random, device=random.device)
        parts += [weight * gain / math.sqrt(inputs), weight.new_zeros(outputs)]
    return torch.cat(parts)


def layers_of(parameters: Tensor, sizes: list[int]) -> Layers:
    """Views into flat parameters, (K, P or more)."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        middle = start + inputs * outputs
        weight = parameters[:, start:middle].unflatten(1, (outputs, inputs))
        start = middle + outputs
        layers.append((weight, parameters[:, middle:start, None]))
    return layers


def forward(layers: Layers, inputs: Tensor) -> list[Tensor]:
    """The inputs, (K, in, B), then each layer's activations. The last is the output."""
    activations = [inputs]
    for weight, bias in layers[:-1]:
        activations.append(torch.baddbmm(bias, weight, activations[-1]).relu_())
    weight, bias = layers[-1]
    return [*activations, torch.baddbmm(bias, weight, activations[-1])]


def backward(layers: Layers, activations: list[Tensor], slope: Tensor) -> list[Tensor]:
    """Gradients in flat order, (K, ...) each, from the loss's slope at the output, (K, out, B).

    At these sizes, autograd's bookkeeping costs about as much as the arithmetic.
    """
    gradients = []
    for depth in reversed(range(len(layers))):
        inputs = activations[depth]
        gradients += [slope.sum(dim=2), torch.bmm(slope, inputs.mT).flatten(1)]
        if depth:
            slope = torch.bmm(layers[depth][0].mT, slope)
            torch.ops.aten.threshold_backward.grad_input(slope, inputs, 0, grad_input=slope)
    return gradients[::-1]
