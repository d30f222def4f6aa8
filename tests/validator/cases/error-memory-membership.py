def reward(hand_pos, target_pos, memory):
    distance = (hand_pos - target_pos).norm(dim=-1)
    if "first" not in memory:
        memory["first"] = distance
    return {"closer": memory["first"] - distance}
