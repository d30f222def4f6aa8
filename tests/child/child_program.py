"""Handlers for the tests of the confined child."""

import ctypes
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from rewardsmith.core.errors import ERRORS
from rewardsmith.workers.child.notes import note


def echo(payload, blobs):
    print("noise on standard output")
    note(notice="working")
    return payload, blobs


def environment(payload, blobs):
    return dict(os.environ), {}


def fail(payload, blobs):
    raise ERRORS.get(payload["fault"], KeyError)(payload["text"])


def misbehave(payload, blobs):
    note(**payload.get("note", {}))
    act(payload["how"])
    return {}, {}


def act(how):
    held = []
    while how == "spin":
        pass
    while how == "hog":
        held.append(b"x" * 2**22)
        time.sleep(0.005)
    while how == "work":
        note()
        time.sleep(0.01)
    if how == "sleep":
        time.sleep(600)
    if how == "nap":
        time.sleep(1)
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        sys.exit("last words")
    if how == "exhaust":
        raise RuntimeError("CUDA out of memory. Tried to allocate 20 GiB")


def name_blob(payload, blobs):
    return {}, {payload["name"]: b""}


def spawn(payload, blobs):
    return {"pid": subprocess.Popen(["sleep", "600"]).pid}, {}


def _send(family, kind, address):
    with socket.socket(family, kind) as client:
        if kind == socket.SOCK_STREAM:
            client.connect(address)
        else:
            client.sendto(b"x", address)


ACTIONS = {
    "read": lambda path: Path(path).read_bytes(),
    "write": lambda path: Path(path).write_text("changed"),
    "chmod": lambda path: Path(path).chmod(0o777),
    "utime": lambda path: os.utime(path, (0, 0)),
    "tcp": lambda port: _send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", port)),
    "udp": lambda port: _send(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", port)),
    "unix": lambda path: _send(socket.AF_UNIX, socket.SOCK_STREAM, path),
    "unix-datagram": lambda path: _send(socket.AF_UNIX, socket.SOCK_DGRAM, path),
    "signal": lambda pid: os.kill(pid, 0),
}


def attempt(payload, blobs):
    try:
        ACTIONS[payload["action"]](payload["target"])
    except OSError:
        return {"done": False}, {}
    return {"done": True}, {}


HANDLERS = {f.__name__: f for f in (echo, environment, fail, misbehave, name_blob, spawn, attempt)}
