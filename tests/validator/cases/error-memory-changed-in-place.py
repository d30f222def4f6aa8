def reward(hand_pos, target_pos, memory):
    distance = (hand_pos - target_pos).norm(dim=-1)
    memory["held"] = memory.get("held", 0.0) + 1
    memory["held"][distance > 0.05] = 0
    return {"near": -distance, "held": 0.01 * memory["held"]}
