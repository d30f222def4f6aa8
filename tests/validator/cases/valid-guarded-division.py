def reward(hand_pos, target_pos, hand_vel):
    distance = (hand_pos - target_pos).norm(dim=-1)
    speed = hand_vel.norm(dim=-1)
    toward = (hand_vel * (target_pos - hand_pos)).sum(dim=-1)
    return {"near": -distance, "toward": torch.where(speed > 1e-6, toward / speed, 0.0)}
