import torch


def reward(tip_pos, goal, action):
    distance = (tip_pos - goal).norm(dim=-1)
    return {
        "approach": -distance,
        "near": 1 - torch.tanh(distance / 0.05),
        "effort": -0.01 * action.square().sum(dim=-1),
    }
