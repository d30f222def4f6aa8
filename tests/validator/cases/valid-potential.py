def reward(hand_pos, target_pos, prev_hand_pos, dt):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"closer": ((prev_hand_pos - target_pos).norm(dim=-1) - distance) / dt}
