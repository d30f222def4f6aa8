"""Linear layers in 8-bit integers, which is what makes a local model quick on a CPU.

Plain 8-bit rounding ruins small Llama models: a few input channels are hundreds of times larger
than the rest and take the whole range. So inputs and weights are first turned by the same
Hadamard rotation, which leaves their product unchanged and spreads each outlier over a block.
"""

import ctypes
import math
import mmap
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor, nn

BLOCK = 128


def int8_available() -> bool:
    return "fbgemm" in torch.backends.quantized.supported_engines


def quantize(model: nn.Module) -> None:
    """Replace the linear layers, and leave everything else in float32."""
    torch.backends.quantized.engine = "fbgemm"
    names = [name for name, module in model.named_modules() if type(module) is nn.Linear]

    uses = Counter(p.data_ptr() for _, p in model.named_parameters(remove_duplicate=False))

    def replace(name: str) -> None:
        weight = model.get_parameter(f"{name}.weight")
        model.set_submodule(name, Int8Linear(model.get_submodule(name)))
        if uses[weight.data_ptr()] == 1:
            _release(weight)

    warnings.filterwarnings("ignore", ".*quantized tensor creation functions")
    # Packing a matrix uses one core.
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:
        list(pool.map(replace, reversed(names)))
    model.float()


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Module) -> None:
        super().__init__()
        assert isinstance(linear, nn.Linear)
        weight = linear.weight.detach()
        rounded = torch.empty(weight.shape, dtype=torch.int8)
        scales = torch.empty(len(weight))
        # A few rows at a time stay in the processor's cache.
        for rows, out, scale in zip(
            *(t.split(128) for t in (weight, rounded, scales)), strict=True
        ):
            rotated = _rotate(rows.float())
            scale.copy_(_peak(rotated)[:, 0] / 127)
            out.copy_(rotated.div_(scale[:, None]).round_())
        zeros = torch.zeros(len(weight), dtype=torch.long)
        quantized = torch._make_per_channel_quantized_tensor(rounded, scales.double(), zeros, 0)
        self._packed = torch.ops.quantized.linear_prepack(quantized, None)
        self._bias = None if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        """`(..., in)` to `(..., out)`."""
        rotated = _rotate(inputs)
        # The kernel has one scale for the whole batch, so bring each token to the same range.
        peak = _peak(rotated)
        reduce_range = True  # without it AVX2's 16-bit sums overflow
        outputs: Tensor = torch.ops.quantized.linear_dynamic(
            rotated.div_(peak), self._packed, reduce_range
        ).mul_(peak)
        return outputs if self._bias is None else outputs + self._bias


def _release(weight: Tensor) -> None:
    """Give back a spent weight's pages, which stay mapped until the whole file's weights go."""
    if sys.platform == "linux":
        first_page = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
        pages = max(0, (weight.data_ptr() + weight.nbytes - first_page) // mmap.PAGESIZE)
        length = ctypes.c_size_t(pages * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first_page), length, mmap.MADV_DONTNEED)


def _peak(rows: Tensor) -> Tensor:
    return rows.abs().amax(dim=-1, keepdim=True).clamp_min_(1e-12)


def _rotate(rows: Tensor) -> Tensor:
    size = math.gcd(rows.shape[-1], BLOCK)
    return (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    """An orthogonal `(size, size)` matrix whose entries are all equally large."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
