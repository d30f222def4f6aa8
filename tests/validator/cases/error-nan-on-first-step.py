def reward(hand_pos, target_pos, time, dt):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -distance / (time - dt)}
