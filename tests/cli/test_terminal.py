import os
import pty
import select
import subprocess

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.candidates import announce
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate
from tests.stack import COMMAND, Stack


def read_until(screen, text):
    shown = b""
    while text.encode() not in shown:
        assert select.select([screen], [], [], 120)[0] and len(shown) < 2**20, shown[-2000:]
        shown += os.read(screen, 65536)
    return shown.decode(errors="replace")


def test_a_terminal_gets_a_live_table_that_outlasts_a_restart_of_the_server(tmp_path):
    screen, terminal = pty.openpty()
    with Stack(tmp_path, workers=False) as server:
        job_id = server.submit()
        watch = subprocess.Popen(
            [*COMMAND, "watch", job_id],
            env=server.env | {"TERM": "xterm", "COLUMNS": "120"},
            stdout=subprocess.PIPE,
            stderr=terminal,
        )
        os.close(terminal)
        assert "no worker is running" in read_until(screen, "queued")
        server.stop()
        server.start()

        with Store(Settings(home=tmp_path, database_url=None)).write() as session:
            row = {"origin": "model", "iteration": 1, "slot": 0, "code": "", "status": "training"}
            candidate = Candidate(job_id=job_id, steps=12_345, score=0.5, **row)
            session.add(candidate)
            session.flush()
            announce(session, candidate)
        assert "\x1b[" in read_until(screen, "12,345")
        server.post(f"/jobs/{job_id}/feedback", text="[red]plain[/oops]")
        read_until(screen, "Feedback: [red]plain[/oops]")
        server.post(f"/jobs/{job_id}/cancel")
        read_until(screen, "was cancelled")
        assert b"cancelled" in watch.communicate()[0]
    assert watch.returncode == 1
