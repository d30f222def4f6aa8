import pytest
from playwright.sync_api import expect, sync_playwright

from tests.stack import require_program

PATIENCE_MS = 150_000  # only keeps a broken test from hanging


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def complaints():
    """Console errors and outside requests. A test that expects one takes it out."""
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, stack, finished_job, complaints):
    """A signed-in page, on a stack whose scene is compiled.

    With reduced motion a replay draws only when told to, which saves CPU.
    """
    ours = (f"{stack.url}/", "blob:", "data:", "file:")
    with browser.new_context(base_url=stack.url, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        context.on("weberror", lambda crash: complaints.append(str(crash.error)))
        context.on("request", lambda sent: sent.url.startswith(ours) or complaints.append(sent.url))
        page = context.new_page()
        page.goto(f"/?token={stack.token}")
        yield page
