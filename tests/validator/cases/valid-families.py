import math
import numpy as np
import torch.nn.functional as F
from torch import Tensor, tanh

WEIGHTS = torch.tensor([1.0, 1.0, 2.0])
WIDTHS = {"coarse": 0.3, "fine": 0.05}

@torch.no_grad()
def reward(hand_pos: Tensor, target_pos: Tensor, hand_vel, gain: float = 0.1) -> dict:
    """Each width gives one term."""
    error = (target_pos - hand_pos) * WEIGHTS.to(hand_pos.device)
    gap = torch.linalg.vector_norm(error, dim=-1)
    terms = {f"near_{name}": 1 - tanh(gap / width) for name, width in WIDTHS.items()}
    aim = torch.einsum("ni,ni->n", F.normalize(hand_vel, dim=-1), F.normalize(error, dim=-1))
    terms["aim"] = gain * aim.clamp_(min=math.cos(math.pi / 2))
    return terms

if __name__ == "__main__":
    print(reward(torch.rand(4, 3), torch.rand(4, 3), torch.rand(4, 3)))
