"""Runs a module as a process that ends with the command that started it, even a killed one.

The command holds the other end of standard input, and the kernel closes it whatever happens.
"""

import os
import runpy
import signal
import sys
import threading
import time

GRACE_SECONDS = 8


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    del sys.argv[0]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except Exception as error:
        from rewardsmith.cli.failures import report

        sys.exit(report(error))
