def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    bonus = 1.0 if (distance < 0.05).any() else 0.0
    return {"near": bonus - distance}
