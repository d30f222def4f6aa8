"""A new task with no metric, with scripted manual replies, through the real stack."""

from tests.stack import wait_until

REPLIES = {
    "metric": "```\nexpr: cart_position > 0.5\n```",
    "metric-repair-1": "```\nexpr: cart_pos > 0.5\nover: mean\nprogress: cart_pos.tanh()\n```",
    "descriptor": "cart_pos stays at 1, to within 0.5.",
    "coder": "```python\nhold('cart_pos', 1, within=0.5)\n```",
}


def test_a_metric_is_drafted_repaired_and_used_to_the_end_of_a_job(stack):
    job_id = stack.submit(
        task="Park the cart on the right.",
        model="manual",
        style="l2r",
        iterations=1,
        candidates=1,
        confirm={"seeds": 0},
    )

    def open_prompts():
        job = stack.get(f"/jobs/{job_id}")
        assert job["status"] != "failed", job["error"]
        return stack.get(f"/jobs/{job_id}/prompts")["items"]

    asked = {}
    for role, text in REPLIES.items():
        (prompt,) = wait_until(open_prompts, what=f"the {role} prompt")
        assert prompt["role"] == role
        asked[role] = str(prompt)
        stack.post(f"/jobs/{job_id}/prompts/{prompt['id']}/reply", text=text)
    job = stack.wait_for(job_id)

    assert job["status"] == "succeeded", job["error"]
    assert "cart_position" in asked["metric-repair-1"]
    assert "cart_pos > 0.5" in asked["descriptor"]
    assert "pole_angle.abs() < 0.2" not in "".join(asked.values())
    assert job["metric_drafted"] and job["metric"]["expr"] == "cart_pos > 0.5"
    assert "closeness(cart_pos - 1.0, 0.5, " in job["best"]["code"]
