"""seccomp: system calls that reach the network, other processes, or files past Landlock."""

import os
import socket
from errno import ENOENT, ENOSYS, EPERM

_REFUSED = """
    io_uring_setup io_uring_enter io_uring_register
    ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd pidfd_send_signal tkill
    setsid setpgid setpriority unshare setns
    shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
    add_key request_key keyctl bpf perf_event_open userfaultfd open_by_handle_at
    chown fchown lchown fchownat utime utimes futimesat truncate
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
"""
_SIGNALS = "kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
# Calls too new for libseccomp to name, such as fchmodat2. Every architecture numbers them alike.
_RECENT = range(451, 512)
_PR_SET_PDEATHSIG = 1
_CLONE_NEWUSER = 0x10000000


def restrict() -> None:
    """Filter this thread and its descendants. Calls made through another ABI are fatal."""
    from pyseccomp import ALLOW, ERRNO, MASKED_EQ, NE, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)

    def answer(errno: int, calls: str, *conditions: Arg) -> None:
        for call in calls.split():
            rules.add_rule(ERRNO(errno), call, *conditions)

    answer(EPERM, _REFUSED)
    # Copying a file sets its mode and times, so these report success and do nothing.
    # Setting a time to the present stays allowed: the kernel cache marks its entries so.
    answer(0, "chmod fchmod fchmodat")
    answer(0, "utimensat", Arg(2, NE, 0))
    # Their arguments cannot be inspected. The C library falls back on the older calls.
    answer(ENOSYS, "clone3 openat2")
    for number in _RECENT:
        rules.add_rule(ERRNO(ENOSYS), number)

    # CUDA's driver opens a Unix socket. A stream socket that cannot connect leads nowhere.
    answer(EPERM, "socket socketpair", Arg(0, NE, socket.AF_UNIX))
    for datagrams in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        answer(EPERM, "socket socketpair", Arg(1, MASKED_EQ, 0xF, datagrams))
    answer(ENOENT, "connect")

    answer(EPERM, _SIGNALS, Arg(0, NE, os.getpid()))
    answer(EPERM, "prlimit64", Arg(0, NE, 0))
    answer(EPERM, "prctl", Arg(0, MASKED_EQ, 0xFFFFFFFF, _PR_SET_PDEATHSIG))
    answer(EPERM, "clone", Arg(0, MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    # Before its ABI 3, Landlock lets a file that is opened for reading be emptied.
    for call, flags in (("open", 1), ("openat", 2)):
        answer(EPERM, call, Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC))
    rules.load()
