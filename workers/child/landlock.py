"""Landlock: the files that this process may use. The constants are from <linux/landlock.h>."""

import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = _RULE_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEV = 1 << 14, 1 << 15
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV

LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = 0xFFFF & ~_MAKE_DEVICES


def checked(result: int) -> int:
    """The result of a call into libc, or the error that it reported."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """The kernel's Landlock ABI, or 0."""
    try:
        return _syscall(_CREATE_RULESET, None, 0, _QUERY_VERSION)
    except OSError:
        return 0


def restrict(grants: Iterable[tuple[Path, int]]) -> None:
    """Deny this thread and its descendants all but these rights, and TCP and outward signals."""
    abi = version()
    files = (1 << (13 + (abi >= 2) + (abi >= 3) + (abi >= 5))) - 1
    bind_and_connect = 0b11 if abi >= 4 else 0
    abstract_sockets_and_signals = 0b11 if abi >= 6 else 0
    handled = struct.pack("=QQQ", files, bind_and_connect, abstract_sockets_and_signals)
    ruleset = _syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in grants:
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:  # absent from this system
            continue
        rights &= files if path.is_dir() else files & _RIGHTS_OF_A_FILE
        if rights:
            _syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
        # A rule follows an inode, and /proc makes new inodes for entries that nobody holds open.
        if not path.is_relative_to("/proc"):
            os.close(fd)
    _syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _syscall(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return checked(ctypes.CDLL(None, use_errno=True).syscall(*words))
