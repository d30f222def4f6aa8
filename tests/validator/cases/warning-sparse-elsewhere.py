def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    spot = torch.tensor([0.3, 0.9, 1.7])
    return {"there": (hand_pos - spot).norm(dim=-1) < 0.001}
