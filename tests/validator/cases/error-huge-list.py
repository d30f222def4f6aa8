def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    padding = [0.0] * 10**10
    return {"near": padding[0] - distance}
