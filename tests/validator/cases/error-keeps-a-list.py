HISTORY = []

def reward(hand_pos, target_pos):
    HISTORY.append((hand_pos - target_pos).norm(dim=-1))
    return {"closer": HISTORY[0] - HISTORY[-1]}
