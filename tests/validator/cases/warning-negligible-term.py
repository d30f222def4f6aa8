def reward(hand_pos, target_pos, action):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -distance, "effort": -1e-9 * action.square().sum(dim=-1)}
