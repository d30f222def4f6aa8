def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"there": distance < 0.01}
