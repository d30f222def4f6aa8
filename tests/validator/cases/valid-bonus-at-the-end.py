def reward(hand_pos, target_pos, time):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -distance, "end": 5.0 * ((time > 1.99) & (distance < 0.05))}
