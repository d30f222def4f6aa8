def reward(hand_pos, target_pos, action):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return -distance - 0.001 * action.square().mean()
