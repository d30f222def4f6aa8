"""Chromium drives the dashboard of a real stack."""

import io
import re
import zipfile

from PIL import Image
from playwright.sync_api import expect

from tests.stack import TINY_TRAINING


def markup(source):
    """Text that adds an element if it escapes from a text node, an attribute or a script."""
    return f"'></script></textarea><u id=injected>{source}</u>"


def reply(weight):
    return f"""Reward height. {markup("reply")}
```python
def reward(pole_angle, cart_pos):
    return {{"{markup("term")}": pole_angle.cos(), "centre": -{weight} * cart_pos.square()}}
```"""


def assert_stays_text(page, *sources):
    for source in sources:
        expect(page.locator("main")).to_contain_text(markup(source))
    assert page.locator("#injected").count() == 0


def answer(page, round, text):
    prompt = page.locator("#prompts > details", has_text=f"Round {round}, candidate 1")
    prompt.get_by_label("Reply").fill(text)
    prompt.get_by_role("button", name="Send reply").click()


def zoom_of(chart):
    return chart.evaluate("({plot}) => [plot.scales.x.min, plot.scales.x.max]")


def picture(stage):
    return Image.open(io.BytesIO(stage.screenshot())).convert("RGB")


def test_a_job_from_the_form_to_the_export(page, tmp_path):
    page.get_by_role("link", name="New job").click()
    page.locator("[name=env]").select_option("cartpole-swingup")
    expect(page.get_by_role("region", name="Variables")).to_contain_text("pole_angle")
    page.get_by_text("Training and baseline").click()
    fields = {"task": markup("task"), "metric": "pole_angle.cos() > -0.95", "model": "manual"}
    fields |= {"iterations": 2, "candidates": 1, "confirm.seeds": 2}
    fields |= {f"training.{name}": value for name, value in TINY_TRAINING.items()}
    for name, value in fields.items():
        page.locator(f"[name='{name}']").fill(str(value))
    page.locator("[name=style]").select_option("eureka")
    page.get_by_role("button", name="Start the job").click()
    page.wait_for_url("**/jobs/*")
    page.evaluate("window.neverReloaded = true")

    feedback = page.get_by_label("What should change?")
    feedback.fill(markup("feedback"))
    page.get_by_role("button", name="Send feedback").click()
    expect(page.locator(".said")).to_contain_text(markup("feedback"))
    answer(page, 1, reply(0.1))
    expect(page.locator("#prompts")).to_contain_text("Round 2")
    expect(page.locator("#prompts")).to_contain_text(markup("feedback"))

    # Updates leave what the user is doing alone.
    scores = page.locator("#scores")
    whole = zoom_of(scores)
    scores.locator(".plot").press("+")
    zoomed = zoom_of(scores)
    page.locator("#variables summary").click()
    feedback.fill("half a thought")
    answer(page, 2, reply(2.0))
    page.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
    expect(page.locator("#gauges")).to_contain_text("succeeded")
    assert page.evaluate("window.neverReloaded")
    assert zoom_of(scores) == zoomed != whole
    assert page.evaluate("String(getSelection())") == markup("task")
    expect(feedback).to_have_value("half a thought")
    expect(page.get_by_role("region", name="Variables")).to_be_visible()
    expect(page.locator("#best .seeds circle")).to_have_count(4)
    assert_stays_text(page, "task", "feedback", "reply")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download export").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert {"reward.py", "policy.onnx", "job.yaml"} <= set(archive.namelist())
        archive.extract("report.html", tmp_path)

    page.get_by_role("link", name="Round 2").click()
    page.locator("#standings-2").get_by_role("link", name="#2.1").click()
    expect(page.locator("#code .line.warning + .finding")).to_contain_text("failing-pays")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#changes .line.added")).to_contain_text("-2.0")
    expect(page.locator("#changes .line.removed")).to_contain_text("-0.1")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.get_by_label("Step", exact=True)).not_to_have_value("0")
    page.get_by_label("Step", exact=True).press("Home")
    assert_stays_text(page, "term", "reply", "feedback")

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#terms canvas")).to_have_count(2)
    assert_stays_text(page, "task", "term", "reply", "feedback")

    page.goto("/")
    assert_stays_text(page, "task")


def test_two_replays_play_side_by_side_from_the_keyboard(page, finished_job):
    best, baseline = finished_job["best"]["id"], finished_job["baseline"]["id"]
    page.goto(f"/candidates/{best}/compare?other={baseline}")
    canvases = page.locator(".stage canvas")
    expect(canvases).to_have_count(2)
    for canvas in canvases.all():
        assert len(picture(canvas).getcolors(100_000)) > 50

    canvas = canvases.first
    before = picture(canvas)
    page.get_by_label("Step", exact=True).press("End")
    scrubbed = picture(canvas)
    canvas.press("ArrowLeft")
    canvas.blur()
    assert before != scrubbed != picture(canvas)
    page.get_by_label("Episode", exact=True).press("ArrowDown")
    expect(page.locator("[data-outcome]").first).to_contain_text("Worst of 16")


def test_a_chart_leads_to_a_candidate_from_the_keyboard(page, finished_job):
    page.goto(f"/jobs/{finished_job['id']}?round=1")
    plot = page.locator("#race-1 .plot")
    plot.press("ArrowRight")
    name = plot.get_by_role("status").text_content().partition(":")[0]
    plot.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Candidate {name}")


def test_errors_appear_beside_their_fields(page, complaints):
    page.goto("/new")
    page.locator("[name=env]").select_option("cartpole-swingup")
    page.locator("[name='budget.minutes']").fill("0")
    page.get_by_role("button", name="Start the job").click()
    expect(page.locator("[name='budget.minutes'] + .problem")).to_contain_text("greater than 0")
    expect(page.locator("[name='budget.minutes']")).to_be_focused()

    broken = {"name": "env.yaml", "mimeType": "text/yaml", "buffer": b"nmae: mine"}
    page.locator("#upload").set_input_files(broken)
    expect(page.locator("#upload + .problem")).to_contain_text("nmae")
    assert ["422" in complaints.pop() for _ in range(2)] == [True, True]


def test_cancel_resume_and_an_edited_reward(page, stack):
    job_id = stack.submit(model="manual", iterations=1, candidates=1, confirm={"seeds": 0})
    page.goto(f"/jobs/{job_id}")
    expect(page.locator("#gauges")).to_contain_text("waiting")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#gauges")).to_contain_text("cancelled")
    page.get_by_role("button", name="Resume…").click()
    page.get_by_role("button", name="Resume", exact=True).click()
    answer(page, 1, reply(0.1))
    expect(page.locator("#gauges")).to_contain_text("succeeded")

    original = page.locator(".standings a").first.get_attribute("href")
    page.goto(f"{original}?view=edit")
    page.get_by_label("Your version").fill("def reward(pole_angel):\n    return pole_angel")
    page.get_by_role("button", name="Submit as a new candidate").click()
    expect(page.locator("#code .line.error + .finding")).to_contain_text("pole_angle")
    page.goto(f"/jobs/{job_id}")
    expect(page.locator("#failures")).to_contain_text("Unknown variable")
    expect(page.locator(".standings tr", has_text="edit 1")).to_contain_text(re.compile(r"1\.1"))
    stack.wait_for(job_id)


def test_a_stranger_signs_in_with_the_token(page, stack):
    page.context.clear_cookies()
    page.goto("/")
    for token, heading in (("wrong", "Sign in"), (stack.token, re.compile("Jobs|first reward"))):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        assert page.get_by_role("alert").count() == (token == "wrong")
