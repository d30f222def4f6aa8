def reward(hand_pos, target_pos, memory):
    distance = (hand_pos - target_pos).norm(dim=-1)
    memory["streak"] = 3 * memory.get("streak", 1.0)
    return {"near": -distance * memory["streak"]}
