def reward(hand_pos, target_pos, action):
    distance = (hand_pos - target_pos).norm(dim=-1)
    effort = action.square().sum(dim=-1, keepdim=True)
    return {"near": (-distance - effort).mean(dim=-1)}
