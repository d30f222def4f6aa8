def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    pay = torch.zeros_like(distance)
    for i in range(len(distance)):
        pay[i] = 1 - distance[i].tanh()
    return {"near": pay}
