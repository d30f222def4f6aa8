def reward(hand_pos, target_pos, action):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": distance, "effort": -0.2 * action.square().sum(dim=-1)}
