def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"ring": 0.02 < distance < 0.05}
