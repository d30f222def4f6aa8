"""A Lark grammar that holds a local model to calls which compile."""

import json

from rewardsmith.prompts.motion.body import Body


def calls_grammar(body: Body) -> str:
    rules = {
        "HOLD": '"hold(" SINGLE ", " NUMBER ")"',
        "TRACK": '"track(" SINGLE ", " SINGLE ")"',
        "EXTREME": '("maximize(" | "minimize(") SINGLE ")"',
    }
    terminals = {
        "SINGLE": _quoted(body.single_values or ["time"]),
        "NUMBER": r"/-?[0-9](\.[0-9]{1,2})?/",
    }

    points = [name for name in body.points if body.variables[name].shape == [3]]
    if len(points) > 1:
        rules["MEET"] = '"bring_together(" POINT ", " POINT ")"'
        terminals["POINT"] = _quoted(points)
    if len(body.torso) == 4:
        # Each keyword at most once, and the first is not optional.
        others = ("sideways_speed", "turn_rate", "height", "roll", "pitch")
        rest = " ".join(f'[", {name}=" (NUMBER | SINGLE)]' for name in others)
        rules["TORSO"] = f'"set_torso(forward_speed=" (NUMBER | SINGLE) {rest} ")"'

    start = '(CALL "\\n"){1,4}'
    if body.feet:
        phases = ' ", " '.join(f'{_quoted([foot])} ": " SHARE' for foot in body.feet)
        gait = '"set_stepping(frequency=" /[1-4]/ ", air_ratio=0." /[2-7]/ ", phases={"'
        start += f' [{gait} {phases} "}})\\n"]'
        terminals["SHARE"] = r"/0(\.[0-9]{1,2})?/"
    # One terminal, so that the lexer never has to guess where a part ends.
    lines = {"start": "REPLY", "REPLY": f'{start} "```"', "CALL": " | ".join(rules)}
    lines |= rules | terminals
    return "\n".join(f"{name}: {rule}" for name, rule in lines.items())


def _quoted(names: list[str]) -> str:
    """Any one of the names, as a Python string."""
    return " | ".join(json.dumps(json.dumps(name)) for name in names)
