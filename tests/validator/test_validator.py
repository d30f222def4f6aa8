import os
import signal
from pathlib import Path

import pytest

from rewardsmith.core.schemas.check import CheckRequest
from rewardsmith.envs.language.source import metric_as_reward
from rewardsmith.envs.resolve import built_in

CASES = Path(__file__).parent / "cases"
POOLS = Path(__file__).parents[2] / "benchmarks" / "pools"

# The kind and the line of each case's first finding. Lines count in the file.
FINDINGS = {
    "error-branches-on-tensor": ("branches-on-tensor", 3),
    "error-chained-comparison": ("branches-on-tensor", 3),
    "error-constant": ("constant", 2),
    "error-constant-by-cancelling": ("constant", 3),
    "error-constant-by-impossible-test": ("constant", 3),
    "error-cut-off-reply": ("syntax", 4),
    "error-endless-loop": ("too-slow", 3),
    "error-huge-list": ("too-much-memory", 3),
    "error-huge-tensor": ("too-much-memory", 3),
    "error-keeps-a-list": ("keeps-state", 4),
    "error-keeps-state-by-alias": ("keeps-state", 3),
    "error-loops-over-environments": ("too-slow", 5),
    "error-memory-changed-in-place": ("not-allowed", 4),
    "error-memory-membership": ("raises", 3),
    "error-memory-runs-away": ("not-finite", 4),
    "error-mixes-by-any": ("mixes-environments", 3),
    "error-mixes-by-first-row": ("mixes-environments", 3),
    "error-mixes-by-normalising": ("mixes-environments", 3),
    "error-mixes-by-rolling": ("mixes-environments", 3),
    "error-mixes-environments": ("mixes-environments", 3),
    "error-mixes-faintly": ("mixes-environments", 3),
    "error-nan-at-goal": ("not-finite", 3),
    "error-nan-at-rest": ("not-finite", 2),
    "error-nan-far-away": ("not-finite", 3),
    "error-nan-on-first-step": ("not-finite", 3),
    "error-overflows-far-away": ("not-finite", 3),
    "error-random": ("not-allowed", 3),
    "error-returns-nothing": ("wrong-shape", 3),
    "error-square-by-broadcasting": ("wrong-shape", 4),
    "error-undefined-name": ("unknown-variable", 3),
    "error-unknown-variable": ("unknown-variable", 1),
    "error-uses-item": ("wrong-shape", 3),
    "error-writes-a-file": ("not-allowed", 3),
    "error-wrong-shape": ("wrong-shape", 2),
    "warning-constant-term": ("dead-term", 3),
    "warning-drowned": ("drowns", 3),
    "warning-negligible-term": ("dead-term", 3),
    "warning-never-fires": ("never-fires", 3),
    "warning-pays-for-distance": ("reversed", 3),
    "warning-reversed-progress": ("reversed", 4),
    "warning-reversed-sign": ("reversed", 3),
    "warning-sparse-elsewhere": ("never-fires", 4),
}


def reach(result, parameters="", before="pass"):
    return (
        f"def reward(hand_pos, target_pos{parameters}):\n"
        "    d = (hand_pos - target_pos).norm(dim=-1)\n"
        f"    {before}\n"
        f"    return {result}\n"
    )


def drone(result):
    return (
        "def reward(base_pos, target_pos, failed):\n"
        "    d = (base_pos - target_pos).norm(dim=-1)\n"
        f"    return {result}\n"
    )


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("case", sorted(CASES.glob("*-*")), ids=lambda path: path.stem)
def test_each_case_gets_the_verdict_in_its_name(check, case):
    result = check(case.read_text())
    assert result.valid == (not case.name.startswith("error-"))
    found = [(each.code, each.line + result.line_offset) for each in result.findings]
    assert found[:1] == ([] if case.name.startswith("valid-") else [FINDINGS[case.stem]])


@pytest.mark.parametrize("env", ["cartpole-swingup", "franka-reach", "drone-hover", "go2-walk"])
def test_sound_rewards_pass_and_differ(check, env):
    description = built_in(env).description
    for text in (description.reference, metric_as_reward(description.metric)):
        result = check(text, env)
        assert result.valid and not result.findings
    drafts = {path.name: check(path.read_text(), env) for path in POOLS.glob(f"{env}/*-large.md")}
    assert {name: codes(result) for name, result in drafts.items() if not result.valid} == {}
    assert len({result.fingerprint for result in drafts.values()}) == len(drafts) == 24


def test_a_batch_reduction_is_told_what_to_write(check):
    text = (
        "def reward(cart_pos, pole_angle, action):\n"
        "    off_centre = torch.norm(cart_pos, dim=-1)\n"
        "    return {'up': torch.mean(pole_angle.cos()) - off_centre, 'effort': -action**2}\n"
    )
    result = check(text, "cartpole-swingup")
    messages = " ".join(finding.message for finding in result.findings)
    for replacement in ("cart_pos.abs()", "pole_angle.cos()", "(-action ** 2).sum(dim=-1)"):
        assert f"`{replacement}`" in messages
    meant = "def reward(cart_pos, pole_angle, action):\n"
    meant += "    return pole_angle.cos() - cart_pos.abs() - action[:, 0] ** 2"
    fingerprints = {
        check(each, "cartpole-swingup").fingerprint for each in (result.suggestion, meant)
    }
    assert len(fingerprints) == 1 and None not in fingerprints


def test_a_misspelt_variable_gets_the_nearest_name(check):
    result = check((CASES / "error-unknown-variable.py").read_text())
    assert "the nearest is 'hand_pos'" in result.findings[0].message
    assert result.suggestion.startswith("def reward(hand_pos, target_pos):")


def test_a_default_may_not_hide_a_variable(check):
    assert codes(check(reach("-d * time", ", time=1.0"))) == ["hidden-variable"]


@pytest.mark.parametrize(
    ("terms", "warned"),
    [
        ("-d", True),
        ("{'near': 1 - d / 3, 'end': 500.0 * failed}", True),
        ("{'near': -d, 'alive': 3.0}", False),
        ("{'near': -d, 'crash': -500.0 * failed}", False),
        ("-1.0 * failed", False),
    ],
)
def test_failing_early_must_not_pay(check, terms, warned):
    result = check(drone(terms), "drone-hover")
    assert result.valid and codes(result) == (["failing-pays"] if warned else [])


def test_states_beyond_a_failure_rule_are_not_held_against_a_reward(check):
    assert check(drone("torch.sqrt(4 - d)"), "drone-hover").valid
    assert codes(check(drone("torch.sqrt(4 - d)"), "drone-hover", failures={})) == ["not-finite"]


def test_without_a_goal_sparse_rewards_pass_and_reversed_ones_are_noticed(check):
    assert codes(check(reach("(d < 1e-5).float()"), goal={})) == ["never-fires"]
    assert codes(check(reach("d"), goal={})) == ["reversed"]


def test_the_fingerprint_follows_behaviour(check):
    def fingerprint(*arguments, **changes):
        result = check(reach(*arguments), **changes)
        assert result.valid
        return result.fingerprint

    plain = fingerprint("torch.exp(-5 * d)")
    assert fingerprint("{'a': 3 * (-d / 0.2).exp(), 'b': 4 / (5 * d).exp()}") == plain
    others = ["-torch.exp(-5 * d)", "torch.exp(-5.1 * d)", "torch.exp(-5 * d) + (d < 0.002)"]
    assert len({plain, *map(fingerprint, others)}) == 4
    never_fired = [fingerprint(f"(d < {radius}).float()", goal={}) for radius in (1e-5, 2e-5)]
    assert never_fired[0] != never_fired[1]


def test_memory_is_followed_through_whole_episodes(check):
    count = "memory['held'] = (memory.get('held', 0.0) + 1) * (d < 0.05)"
    bonus = "{{'near': -d, 'held': memory['held'] > {}}}"
    results = [check(reach(bonus.format(steps), ", memory", count)) for steps in (10, 20)]
    assert [codes(result) for result in results] == [[], []]
    assert results[0].fingerprint != results[1].fingerprint


@pytest.mark.parametrize(
    ("terms", "low", "high"),
    [
        ("1 + 0.01 * d", 0.09, 0.11),
        ("1e6 * (1 + 0.01 * d)", 0.9e-7, 1.1e-7),
        ("1 + 0.01 * d - 300.0 * failed", 0.09, 0.11),
        ("(d < 0.15).float()", 0.1, 0.25),
        ("torch.exp(-50 * d)", 0.1, 0.5),
        ("1 / (d + 1e-8)", 5e-4, 5e-3),
        ("-10.0 * failed", 0.01, 0.01),
    ],
)
def test_the_scale_brings_a_reward_near_a_tenth(check, terms, low, high):
    assert low <= check(drone(terms), "drone-hover").scale <= high


def test_code_that_cannot_be_interrupted_costs_only_the_probe(check, validator):
    before = validator.warm().pid
    result = check(reach("-d", before="sum(range(10**13))"))
    assert codes(result) == ["too-slow"] and result.findings[0].line == 1
    assert check(reach("-d")).valid and validator.warm().pid != before


def test_a_probe_killed_from_outside_is_not_the_rewards_fault(check, validator):
    os.kill(validator.warm().pid, signal.SIGKILL)
    assert check(reach("-d")).valid


def test_without_an_environment_only_the_text_is_checked(validator):
    def check(text):
        return validator.check(CheckRequest(text=text))

    assert check("def reward(anything):\n    return anything.mean()").valid
    assert codes(check("def reward(x):\n    return open(x)")) == ["not-allowed"]
    assert codes(check("def reward(dt):\n    return dt")) == ["constant"]
    assert codes(check("I cannot help with that.")) == ["no-reward"]
