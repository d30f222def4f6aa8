import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.workers.child import process, wire
from rewardsmith.workers.child.process import ChildLost, Stopped
from rewardsmith.workers.child.watchdog import Limits


def ends(pid):
    for _ in range(200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        threading.Event().wait(0.05)
    return False


def test_payload_blobs_and_notices_cross_beside_printed_noise(start):
    heard, blobs = [], {"large": os.urandom(3_000_000), "empty": b""}
    answer = start().call("echo", {"text": "é\n"}, blobs, on_note=heard.append)
    assert answer == ({"text": "é\n"}, blobs)
    assert heard == [{"notice": "working"}]


def test_the_environment_holds_no_secret(start, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")
    variables, _ = start().call("environment", {})
    assert "dummy-secret" not in str(variables)
    assert variables["OMP_NUM_THREADS"] == "1"


def test_errors_keep_their_class_and_lose_control_characters(start):
    child = start()
    with pytest.raises(InputError, match=r"^no \[31msuch joint$"):
        child.call("fail", {"fault": "input", "text": "no\0\x1b[31msuch\njoint"})
    with pytest.raises(RewardsmithError, match="KeyError") as caught:
        child.call("fail", {"fault": "a bug", "text": "x"})
    assert caught.value.fault == "infrastructure"
    assert child.alive


@pytest.mark.parametrize(
    ("how", "cause", "words"),
    [
        ("spin", "stall", "did not finish"),
        ("sleep", "stall", "did not finish"),
        ("hog", "surge", "memory"),
        ("exhaust", "memory", "out of memory"),
        ("segfault", "crash", "Segmentation fault"),
        ("exit", "crash", "last words"),
    ],
)
def test_a_lost_child_is_explained_with_its_last_note(start, how, cause, words):
    child, limits = start(), Limits(seconds=0.3 if cause == "stall" else 60, new_bytes=2**26)
    with pytest.raises(ChildLost, match=words) as caught:
        child.call("misbehave", {"how": how, "note": {"lane": 3}}, limits=lambda _: limits)
    assert (caught.value.cause, caught.value.last_note) == (cause, {"lane": 3})
    assert not child.alive
    assert ends(child.pid)


def test_total_memory_is_limited(start):
    with pytest.raises(ChildLost) as caught:
        start(memory_bytes=2**27).call("misbehave", {"how": "hog"})
    assert caught.value.cause == "memory"


def test_a_slow_note_excuses_silence(start):
    request = {"how": "nap", "note": {"slow": True}}
    assert start().call("misbehave", request, stall_seconds=0.3) == ({}, {})


def test_a_kill_from_outside_is_told_apart(start):
    child = start()
    with pytest.raises(ChildLost) as caught:
        child.call(
            "misbehave",
            {"how": "sleep", "note": {"lane": 0, "notice": "now"}},
            on_note=lambda _: os.kill(child.pid, signal.SIGKILL),
        )
    assert caught.value.cause == "kill"


@pytest.mark.parametrize(("how", "survives"), [("work", True), ("sleep", False)])
def test_stopping_keeps_a_child_that_listens(start, monkeypatch, how, survives):
    monkeypatch.setattr(process, "GRACE_SECONDS", 30 if survives else 0.1)
    child, heard = start(), []
    request = {"how": how, "note": {"notice": "begun"}}

    def begun():
        return bool(heard)

    with pytest.raises(Stopped):
        child.call("misbehave", request, on_note=heard.append, should_stop=begun)
    assert child.alive == survives
    if survives:
        assert child.call("echo", {"again": 1})[0] == {"again": 1}


def test_a_blob_name_cannot_leave_its_folder(start):
    with pytest.raises(ChildLost, match="malformed"):
        start().call("name_blob", {"name": "../outside"})


def test_a_child_outlives_the_thread_that_started_it(start):
    children = []
    thread = threading.Thread(
        target=lambda: (children.append(start()), children[0].call("echo", {}))
    )
    thread.start()
    thread.join()
    assert children[0].call("misbehave", {"how": "nap"}) == ({}, {})


def test_closing_ends_what_the_child_started(start):
    child = start()
    grandchild = child.call("spawn", {})[0]["pid"]
    child.close()
    assert ends(grandchild)


def test_a_stuck_child_dies_with_a_killed_parent(tmp_path):
    script = """
from rewardsmith.workers.child.process import Child
child = Child("child_program")
request = {"how": "spin", "note": {"notice": "stuck"}}
child.call("misbehave", request, on_note=lambda _: print(child.pid, flush=True))
"""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, env=env
    ) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    assert ends(pid)


def framed(header):
    return io.BytesIO(len(header).to_bytes(8) + header)


@pytest.mark.parametrize(
    "stream",
    [
        io.BytesIO((1 << 40).to_bytes(8)),
        framed(b'[{}, {"a": 99999999999}]'),
        framed(b'[{}, {"a": -1}]'),
        framed(b"[" * 100_000),
    ],
)
def test_an_oversized_message_is_refused_before_it_is_read(stream):
    with pytest.raises(ValueError, match=r"header|message"):
        wire.receive(stream)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text('[]{}",:1-a ', max_size=12).map(str.encode) | st.binary(max_size=12))
def test_any_header_gives_a_message_or_a_known_error(header):
    try:
        message, blobs = wire.receive(framed(header))
    except (ValueError, EOFError):
        return
    assert isinstance(message, dict)
    assert isinstance(blobs, dict)
