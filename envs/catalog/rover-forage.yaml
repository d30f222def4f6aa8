name: rover-forage
about: >-
  A wheeled rover starts in the middle of a round field of 4 m radius. Somewhere 1.7 to 3.4 m away
  lies one piece of ore, among ten lava patches of 0.3 m radius. The rover senses the ore and the
  nearest lava only within 1 m, so it has to search. Its actions are a forward speed of up to
  1.2 m/s and a turn of up to 2.5 rad/s. Both drain the battery with their square: it lasts 22 s at
  full speed.
task: Find the ore and drive onto it, without touching lava, leaving the field or emptying the battery.
dt: 0.1
episode_seconds: 25
physics: {collisions: false, joint_limits: false}

entities:
  ground: {plane: true}
  robot:
    file: catalog:robots/rover.xml
    start: {joint_pos: {yaw: first_heading}}

control:
  - {mode: drive, joints: [x, y, yaw], scale: [1.2, 1.2, 2.5], kd: [80, 80, 1]}

variables:
  base_pos: {read: pos, link: body}
  base_lin_vel: {read: lin_vel, link: body, frame: body}
  base_ang_vel: {read: ang_vel, link: body, frame: body}
  heading: {expr: wrap_angle(yaw), unit: rad, frame: world, about: yaw}
  ore_visible: {expr: ore_gap < 1, about: the ore is within sensing range}
  ore_distance: {expr: ore_gap.clamp(max=1), unit: m, about: distance to the ore; 1 when it is not visible}
  ore_bearing:
    expr: wrap_angle(torch.atan2(to_ore[:, 1], to_ore[:, 0]) - heading) * ore_visible
    unit: rad
    frame: body
    about: direction of the ore, positive to the left; 0 when it is not visible
  ore_found: {expr: ore_gap < 0.15, about: the rover is on the ore; the episode goes on}
  lava_distance:
    expr: (lava_gaps.amin(dim=-1) - 0.3).clamp(max=1)
    unit: m
    about: distance to the edge of the nearest lava; 1 when none is in range
  lava_bearing:
    expr: >-
      wrap_angle(torch.atan2(to_lava[..., 1], to_lava[..., 0])
      .gather(1, lava_gaps.argmin(dim=-1, keepdim=True))[:, 0] - heading) * (lava_distance < 1)
    unit: rad
    frame: body
    about: direction of the nearest lava, positive to the left; 0 when none is in range
  edge_distance: {expr: "4 - base_pos[:, :2].norm(dim=-1)", unit: m, about: distance to the field's edge}
  centre_bearing:
    expr: wrap_angle(torch.atan2(-base_pos[:, 1], -base_pos[:, 0]) - heading)
    unit: rad
    frame: body
    about: direction of the field's centre, positive to the left
  battery:
    start: 1
    update: prev_battery - dt * (action[:, 0].square() + 0.2 * action[:, 1].square()) / 22
    about: charge left, from 1 to 0

  yaw: {read: joint_pos, joint: yaw, hidden: true}
  first_heading: {uniform: [-3.1416, 3.1416], hidden: true}
  ore_place: {uniform: [[1.7, -3.1416], [3.4, 3.1416]], hidden: true} # radius and angle
  lava_radii: {uniform: [1, 3.6], shape: [10], hidden: true}
  lava_turns: # angles from the ore's, so that no patch covers it
    uniform:
      - [0.35, 0.9, 1.5, 2.0, 2.6, 3.1, 3.7, 4.3, 4.8, 5.4]
      - [0.9, 1.5, 2.0, 2.6, 3.1, 3.7, 4.3, 4.8, 5.4, 5.93]
    hidden: true
  ore_pos:
    start: >-
      ore_place[:, :1] * torch.stack(
      [ore_place[:, 1].cos(), ore_place[:, 1].sin(), 0 * ore_place[:, 1]], dim=-1)
    hidden: true
  lava_angles: {start: "lava_turns + ore_place[:, 1:]", hidden: true}
  lava_pos:
    start: >-
      lava_radii[..., None] * torch.stack(
      [lava_angles.cos(), lava_angles.sin(), 0 * lava_angles], dim=-1)
    hidden: true
  to_ore: {expr: "ore_pos[:, :2] - base_pos[:, :2]", hidden: true}
  ore_gap: {expr: to_ore.norm(dim=-1), hidden: true}
  to_lava: {expr: "lava_pos[..., :2] - base_pos[:, None, :2]", hidden: true}
  lava_gaps: {expr: to_lava.norm(dim=-1), hidden: true}

observation:
  - base_lin_vel[:, 0]
  - base_ang_vel[:, 2]
  - torch.stack([ore_visible, ore_distance, ore_bearing.sin(), ore_bearing.cos() * ore_visible], dim=-1)
  - torch.stack([lava_bearing.sin(), lava_bearing.cos(), torch.ones_like(heading)], dim=-1) * (1 - lava_distance[:, None])
  - torch.stack([edge_distance, centre_bearing.sin(), centre_bearing.cos(), battery], dim=-1)
failures:
  burned_in_lava: lava_distance < 0
  left_the_field: edge_distance < 0
  battery_empty: battery <= 0
metric:
  expr: ore_found
  over: any
  progress: 1 - ore_distance
goal:
  ore_found: torch.ones_like(ore_found)
  ore_visible: torch.ones_like(ore_visible)
  ore_distance: 0.1 + 0 * ore_distance
markers:
  ore: {at: ore_pos, radius: 0.15, color: [0.1, 0.75, 0.85]}
  lava: {at: lava_pos, radius: 0.3, shape: disc, color: [0.95, 0.3, 0.05]}

reference: |
  def reward(ore_visible, ore_distance, ore_found, lava_distance, edge_distance,
             base_lin_vel, centre_bearing, failed):
      # While nothing is in range, circle the field where the ore can be.
      on_ring = 1 - (edge_distance - 1.45).abs() / 2.55
      circling = base_lin_vel[:, 0] * centre_bearing.sin()
      return {
          "search": (0.1 * on_ring + 0.4 * on_ring * circling) * ~ore_visible,
          "approach": (1.6 - ore_distance) * ore_visible,
          "found": 1.0 * ore_found,
          "lava": -0.3 * (1 - lava_distance / 0.2).clamp(min=0),
          "failure": -2.0 * failed,
      }

training: {steps: 600_000, envs: 120, hidden: [64, 64], gamma: 0.97, action_std: 0.7}
gpu_training: {steps: 24_000_000, envs: 4096}
