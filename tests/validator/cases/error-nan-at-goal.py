def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -torch.log(distance)}
