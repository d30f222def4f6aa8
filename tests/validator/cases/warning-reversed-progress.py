def reward(hand_pos, prev_hand_pos, target_pos):
    before = (prev_hand_pos - target_pos).norm(dim=-1)
    now = (hand_pos - target_pos).norm(dim=-1)
    return {"closer": now - before}
