def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    bonus, there = torch.zeros_like(distance), distance < 0.05
    if there.any():
        bonus[there] = 1.0
    return {"near": -distance, "bonus": bonus}
