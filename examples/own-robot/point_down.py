import torch


def reward(hand_pos, target_pos, hand_gravity):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {
        "approach": -distance,
        "near": 1 - torch.tanh(distance / 0.1),
        "pointing": hand_gravity[:, 2] - 1,
    }
