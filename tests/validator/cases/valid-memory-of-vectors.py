def reward(hand_pos, target_pos, memory):
    distance = (hand_pos - target_pos).norm(dim=-1)
    start = memory.get("start", hand_pos)
    memory["start"] = start
    return {"closer": (start - target_pos).norm(dim=-1) - distance}
