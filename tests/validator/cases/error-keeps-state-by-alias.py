CALLS = torch.zeros(())

def reward(hand_pos, target_pos):
    calls = CALLS
    calls += 1
    return {"near": -calls * (hand_pos - target_pos).norm(dim=-1)}
