"""What `serve` and the verbs that it answers print, with no workers."""

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job
from tests.stack import Stack, run_cli


def test_a_log_gets_the_place_of_a_generated_token_and_not_the_token(tmp_path):
    with Stack(tmp_path, workers=False, token="") as server:
        log = server.log.read_text()
    assert server.url in log and str(tmp_path / "token") in log
    assert (tmp_path / "token").read_text() not in log


def test_the_list_of_jobs_shows_the_confirmed_score_or_says_that_there_is_none(tmp_path):
    store = Store(Settings(home=tmp_path, database_url=None))
    store.migrate()
    with store.write() as session:
        for id, confirmed in {"a": {"mean": 0.25, "std": None, "seeds": []}, "b": None}.items():
            session.add(Job(id=id, spec={}, env={"name": "env"}, task="Swing.", best_id=id))
            session.flush()
            place = {"id": id, "job_id": id, "origin": "model", "iteration": 1, "slot": 0}
            session.add(Candidate(**place, code="", score=0.75, confirmed=confirmed))
    rows = {line.split()[0]: line for line in run_cli(tmp_path, "jobs").stdout.splitlines()}
    assert "0.250" in rows["a"] and "0.750" not in rows["a"]
    assert "0.750 unconfirmed" in rows["b"]
