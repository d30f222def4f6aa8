"""The child's entry point: confine itself, import the program, then answer calls."""

import faulthandler
import gc
import importlib
import json
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.workers.child import notes, wire
from rewardsmith.workers.child.confinement import confine, die_with
from rewardsmith.workers.child.grants import grants
from rewardsmith.workers.child.wire import Blobs, Json

Handler = Callable[[Json, Blobs], tuple[Json, Blobs]]
LAUNCH_FILE = "launch.json"
# torch and Quadrants report exhausted memory as plain runtime errors.
_OUT_OF_MEMORY = re.compile(r"out.of.memory|can't allocate memory|bad_alloc", re.IGNORECASE)


def main(module: str) -> None:
    faulthandler.enable()
    launch = json.loads(Path(LAUNCH_FILE).read_text())
    die_with(launch["parent"])
    readable, writable, private = (list(map(Path, paths)) for paths in launch["paths"])
    confine(launch["isolation"], grants(readable, writable, private, launch["cuda"]))

    for fd in launch["fds"]:
        os.set_inheritable(fd, False)
    request_fd, reply_fd, page_fd = launch["fds"]
    requests, replies = os.fdopen(request_fd, "rb"), os.fdopen(reply_fd, "wb")
    # Importing torch and Genesis makes a great many objects that no collection would ever free.
    gc.disable()
    handlers = importlib.import_module(module).HANDLERS
    gc.freeze()
    gc.enable()
    notes.attach(page_fd, lambda fields: wire.send(replies, {"note": fields}, {}))
    while True:
        try:
            request, blobs = wire.receive(requests)
        except EOFError:
            return
        wire.send(replies, *_answer(handlers, request, blobs))


def _answer(handlers: dict[str, Handler], request: Json, blobs: Blobs) -> tuple[Json, Blobs]:
    try:
        notes.note()
        result, blobs = handlers[request["method"]](request["payload"], blobs)
    except notes.Interrupt:
        return {"interrupted": True}, {}
    except RewardsmithError as error:
        return {"error": str(error), "fault": error.fault}, {}
    except Exception as error:
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            return {"out_of_memory": True}, {}
        message = f"{type(error).__name__}: {error}"
        return {"error": message, "fault": "infrastructure", "trace": traceback.format_exc()}, {}
    return {"result": result}, blobs


if __name__ == "__main__":
    main(sys.argv[1])
