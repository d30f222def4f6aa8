"""Each layer alone and both together, against files and listeners that the test makes."""

import os
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import rewardsmith
from rewardsmith.workers.child import landlock
from rewardsmith.workers.child.confinement import FULL_ISOLATION, available_isolation

pytestmark = pytest.mark.skipif(
    available_isolation() != FULL_ISOLATION, reason="needs Landlock and seccomp"
)


@pytest.fixture
def targets():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a short path
        (folder / "secret").write_text("dummy")
        targets = dict.fromkeys(("read", "write", "chmod", "utime"), str(folder / "secret"))
        for name, family, kind, address in (
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "stream")),
            ("unix-datagram", socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "datagram")),
        ):
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            targets[name] = address if family == socket.AF_UNIX else listener.getsockname()[1]
        yield targets | {"signal": os.getpid()}


def can(child, action, target):
    target = str(target) if isinstance(target, Path) else target
    return child.call("attempt", {"action": action, "target": target})[0]["done"]


def blocked(child, targets):
    refused = {name for name in targets if name != "utime" and not can(child, name, targets[name])}
    can(child, "utime", targets["utime"])
    status = Path(targets["read"]).stat()
    unchanged = {"chmod": status.st_mode & 0o777 != 0o777, "utime": status.st_mtime != 0}
    return refused | {name for name in unchanged if unchanged[name]}


def test_without_confinement_every_attempt_works(start, targets):
    assert blocked(start(isolation="none"), targets) == set()


def test_landlock_alone(start, targets):
    since_abi = {"read": 1, "write": 1, "tcp": 4, "signal": 6}
    expected = {name for name, abi in since_abi.items() if landlock.version() >= abi}
    assert blocked(start(isolation="landlock"), targets) == expected


def test_seccomp_alone(start, targets):
    assert blocked(start(isolation="seccomp"), targets) == targets.keys() - {"read", "write"}


@pytest.mark.parametrize("cuda", [False, True])
def test_by_default_everything_is_blocked(start, targets, cuda):
    child = start(cuda=cuda)
    assert blocked(child, targets) == targets.keys()
    assert not can(child, "read", f"/proc/{os.getpid()}/environ")


def test_granted_folders_work_but_keep_their_secrets(start, tmp_path):
    project, cache = tmp_path / "project", tmp_path / "cache"
    for name in ("project/robot.urdf", "project/.env", "project/runs/home/token", "cache/kernel"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (project / "link").symlink_to(project / ".env")
    child = start(readable=[project], writable=[cache], private=[project / "runs/home"])
    assert can(child, "read", project / "robot.urdf")
    assert can(child, "write", cache / "new")
    assert not can(child, "write", project / "robot.urdf")
    for secret in (".env", "link", "runs/home/token"):
        assert not can(child, "read", project / secret)


def test_of_a_checkout_only_the_code_is_readable(start):
    child = start()
    assert can(child, "read", Path(rewardsmith.__file__).parent / "workers/child/main.py")
    assert not can(child, "read", Path(__file__).parents[2] / "pyproject.toml")
