def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {"near": -distance, "calm": -dof_vel.norm(dim=-1)}
