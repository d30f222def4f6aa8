def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -distance, "height": -(hand_pos[0][2] - 0.4).abs()}
