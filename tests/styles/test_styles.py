"""Each style's calls and prompts, against a scripted model."""

import pytest

from rewardsmith.core.schemas.check import CheckResult, Finding
from rewardsmith.prompts.brief import Example
from rewardsmith.prompts.desk import REPAIRS, Desk
from rewardsmith.prompts.models.base import Reply
from rewardsmith.prompts.retrieval import by_similarity
from rewardsmith.prompts.styles import auto, auto_mc_reward
from rewardsmith.prompts.styles.registry import STYLES
from tests.styles.worlds import attempt, brief_for, cartpole_reward, scripted, text_of

GOOD = f"Keep it up.\n```python\n{cartpole_reward(2)}```"
BAD = "Keep it up.\n```python\ndef reward(pole_angel):\n    return pole_angel.cos()\n```"
SIGNED = """```python
def reward(pole_angle, prev_pole_angle):
    return {"sparse": pole_angle.abs() < 0.2, "dense": prev_pole_angle.abs() - pole_angle.abs()}
```"""
ROUND_ONE = [attempt(1, 1, 0.4), attempt(1, 2, 0.6), attempt(1, 3, 0.9, "stopped")]


def second_round(**fields):
    return brief_for("cartpole-swingup", iteration=2, attempts=ROUND_ONE, **fields)


def test_a_repair_shows_the_failing_line_and_keeps_the_rationale():
    desk, prompts = scripted(second_round(), {"designer": BAD, "designer-repair-1": GOOD[12:]})
    draft = STYLES["eureka"](desk)
    assert draft.checked.valid and draft.rationale == "Keep it up."
    complaint = prompts["designer-repair-1"].messages[-1].content
    assert "`def reward(pole_angel):`" in complaint and "'pole_angle'" in complaint


def test_repair_is_bounded_and_never_sends_an_empty_turn():
    desk, prompts = scripted(second_round(), {"designer": ""})
    assert not STYLES["auto"](desk).checked.valid
    assert len(prompts) == 1 + REPAIRS
    assert all(turn.content for prompt in prompts.values() for turn in prompt.messages)


def test_a_weak_model_gets_the_validators_correction_before_any_repair():
    roles = []

    def check(text):
        if "angel" not in text:
            return CheckResult(valid=True, code=text)
        finding = Finding(level="error", code="unknown-variable", message="no")
        return CheckResult(valid=False, findings=[finding], suggestion=cartpole_reward(1))

    def ask(role, prompt):
        roles.append(role)
        return Reply(BAD)

    draft = STYLES["auto"](Desk(second_round(), 0, ask, check, 8192, small=True))
    assert (roles, draft.checked.code) == (["designer"], cartpole_reward(1))


def test_eureka_reflects_on_the_best_finished_reward_term_by_term():
    desk, prompts = scripted(second_round(), {"designer": GOOD})
    assert [parent.label for parent in STYLES["eureka"](desk).parents] == ["1.2"]
    shown = prompts["designer"].messages[0].content
    assert cartpole_reward(0.6).strip() in shown and "`tiny`: 1.23e-05" in shown
    assert shown.index("task score") < shown.index("Mean reward per step") < shown.index("`up`")
    assert "off_the_rail 37" in shown and "The cart runs off the rail." in shown


def test_auto_is_half_derived_with_one_crossover_and_no_two_prompts_alike():
    drafts, prompts = [], []
    for slot in range(8):
        desk, asked = scripted(second_round(), {"designer": GOOD}, slot)
        drafts.append(STYLES["auto"](desk))
        prompts.append(asked["designer"])
    assert [len(draft.parents) for draft in drafts] == [1, 2, 1, 1, 0, 0, 0, 0]
    assert len({prompt.system for prompt in prompts}) == 1
    assert len({auto.plan(second_round(), slot)[1] for slot in range(8)}) == 8
    assert "Idea 1/3." in prompts[0].system
    for draft, prompt in zip(drafts, prompts, strict=True):
        assert all(parent.code.strip() in text_of(prompt) for parent in draft.parents)


@pytest.mark.parametrize(
    ("scores", "advice"),
    [((0.5, 0.7), ""), ((0.5, 0.505), auto.NO_GAIN), ((0.0, 0.0123), auto.NOTHING_LEARNED)],
)
def test_auto_changes_course_when_the_search_stalls(scores, advice):
    attempts = [attempt(round, 1, score) for round, score in enumerate(scores, start=1)]
    brief = brief_for("cartpole-swingup", iteration=3, attempts=attempts)
    assert auto.stagnation(brief) == advice
    assert sum(not auto.plan(brief, slot)[0] for slot in range(8)) == (6 if advice else 4)


def test_text2reward_shows_classes_and_an_example_except_in_zero_shot_slots():
    example = Example(task="Open a lid.", variables=[], code="def reward(lid): return lid")
    brief = brief_for("franka-reach", examples=[example])
    for slot in (0, 3):
        desk, prompts = scripted(brief, {}, slot)
        STYLES["text2reward"](desk)
        assert "class Robot:\n    hand_pos: Tensor  # (N, 3)" in prompts["designer"].system
        assert (example.code in text_of(prompts["designer"])) == (slot == 0)


def test_retrieval_prefers_shared_rare_words():
    examples = [
        Example(task="Fly to the target.", variables=["base_pos", "action"], code="fly"),
        Example(task="Walk to the door.", variables=["foot_pos", "action"], code="walk"),
    ]
    assert by_similarity(examples, "Walk to the left.", ["foot_pos", "action"])[0].code == "walk"


def test_l2r_passes_the_form_to_the_coder_and_repairs_calls():
    replies = {
        "descriptor": "pole_angle stays at 0.",
        "coder": "```python\nhold('cart_pos', 0)\nhold('pole', 0)\n```",
        "coder-repair-1": "hold('pole_angle', 0)",
    }
    desk, prompts = scripted(second_round(), replies)
    draft = STYLES["l2r"](desk)
    assert draft.checked.valid and draft.rationale == replies["descriptor"]
    assert "Idea 1/1." in text_of(prompts["descriptor"])
    assert replies["descriptor"] in text_of(prompts["coder"])
    assert "`hold('pole', 0)`" in prompts["coder-repair-1"].messages[-1].content


@pytest.mark.parametrize(("objections", "reviews"), [(0, 1), (1, 2), (5, 3)])
def test_the_critic_has_up_to_three_rounds(objections, reviews):
    replies = {"designer": SIGNED}
    for turn in range(1, 6):
        verdict = "**Verdict:** revise" if turn <= objections else "VERDICT: APPROVE"
        replies[f"critic-{turn}"] = f"Objection {turn}.\n{verdict}"
        replies[f"revision-{turn}"] = SIGNED.replace("0.2", f"0.2{turn}")
    desk, prompts = scripted(second_round(), replies)
    code = STYLES["auto-mc-reward"](desk).checked.code
    revisions = min(objections, 3)
    assert sum(role.startswith("critic") for role in prompts) == reviews
    assert f'"sparse": torch.sign(pole_angle.abs() < 0.2{revisions or ""})' in code
    assert not revisions or f"Objection {revisions}." in text_of(prompts[f"revision-{revisions}"])


def test_a_broken_revision_leaves_the_valid_design():
    replies = {"designer": SIGNED, "critic-1": "VERDICT: REVISE", "revision-1": BAD}
    desk, _ = scripted(second_round(), replies)
    assert STYLES["auto-mc-reward"](desk).checked.valid


def test_the_trajectory_analyzer_reads_failed_episodes_and_advises_the_designer():
    desk, prompts = scripted(second_round(), {"analyzer": "Brake before the end."})
    advised = auto_mc_reward.analyze_trajectories(desk)
    assert "cart_pos 3.07" in text_of(prompts["analyzer"])
    desk, prompts = scripted(advised, {})
    STYLES["auto-mc-reward"](desk)
    assert "Brake before the end." in text_of(prompts["designer"])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("reply", "valid"), [(GOOD, True), (BAD, False)])
def test_a_flat_recording_is_taken_as_it_is(style, reply, valid):
    desk, prompts = scripted(second_round(), {"designer": reply, "coder": reply}, code_only=True)
    checked = STYLES[style](desk).checked
    assert checked.valid == valid and checked.code in reply
    assert not any("repair" in role for role in prompts)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("tokens", "small"), [(4096, False), (8192, False), (8192, True)])
def test_prompts_fit_the_context_however_long_the_history(style, tokens, small):
    code = cartpole_reward(1) + "# a long comment\n" * 2000
    attempts = [attempt(1, n, n / 600, code=code, rationale="Why. " * 900) for n in range(300)]
    brief = brief_for("go2-walk", iteration=2, attempts=attempts)
    replies = dict.fromkeys(["designer", "descriptor", "coder"], "No code. " * 3000)
    desk, prompts = scripted(brief, replies, 1, tokens, small=small)
    STYLES[style](desk)
    assert max(len(text_of(prompt)) for prompt in prompts.values()) / 3 < 0.9 * tokens
