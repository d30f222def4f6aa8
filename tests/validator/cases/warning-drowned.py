def reward(hand_pos, target_pos, action):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": torch.exp(-5 * distance), "effort": -50 * action.square().sum(dim=-1)}
