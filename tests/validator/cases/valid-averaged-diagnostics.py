def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return -distance, {"mean_distance": distance.mean(), "offset": hand_pos - target_pos}
