"""What a child is doing right now, on a page of memory that its parent can read.

Writing a note makes no system call and wakes nobody, and the last one outlives a crash.
Byte 0 of the page is the parent's request to stop; a counter and the note's JSON follow.
"""

import json
import mmap
import os
from collections.abc import Callable
from typing import Any

Note = dict[str, Any]
PAGE_BYTES = 4096

_page: mmap.mmap | None = None
_announce: Callable[[Note], None]
_count = 0


class Interrupt(BaseException):
    """The parent wants the call to end. Like KeyboardInterrupt, no handler should catch it."""


def note(**fields: Any) -> None:
    """Show that the work advances, and say what comes next. It does nothing outside a child.

    `slow=True` allows a long silence until the next note. `notice="text"` is for the user: it
    reaches the caller's `on_note`.
    """
    global _count
    if _page is None:
        return
    if _page[0]:
        raise Interrupt
    if "notice" in fields:
        _announce(fields)
        del fields["notice"]
    _count += 1
    entry = f"{_count} {json.dumps(fields)}\n".encode()
    _page[1 : 1 + len(entry)] = entry


def attach(page_fd: int, announce: Callable[[Note], None]) -> None:
    """In the child: send notes to the page from now on."""
    global _page, _announce
    _page, _announce = mmap.mmap(page_fd, PAGE_BYTES), announce


def latest(page_fd: int) -> tuple[bytes, Note]:
    """In the parent: the last note, after a mark that differs from one note to the next."""
    mark, _, text = os.pread(page_fd, PAGE_BYTES, 1).partition(b"\n")[0].partition(b" ")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):  # read in the middle of a write
        fields = None
    return mark, fields if isinstance(fields, dict) else {}


def clear(page_fd: int) -> None:
    """In the parent: begin a call. The child is slow until it has imported and takes it up."""
    os.pwrite(page_fd, b'\x000 {"slow": true}\n'.ljust(PAGE_BYTES), 0)


def request_stop(page_fd: int) -> None:
    os.pwrite(page_fd, b"\1", 0)
