env:
  extends: rover-forage
  about: >-
    A wheeled rover starts in the middle of a round field of 4 m radius. Somewhere 1.7 to 3.4 m away
    lies one piece of ore, among ten lava patches of 0.3 m radius. The rover senses the ore only
    within 0.4 m, and the nearest lava within 1 m, so it has to search. Its actions are a forward
    speed of up to 1.2 m/s and a turn of up to 2.5 rad/s. Both drain the battery with their square:
    it lasts 22 s at full speed.
  variables:
    ore_visible: {expr: ore_gap < 0.4}
    ore_distance: {expr: "torch.where(ore_visible, ore_gap, 1.0)"}
style: auto
model: replay:transcript
iterations: 3
candidates: 4
confirm: {seeds: 8}
