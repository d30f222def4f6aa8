import pytest
from fastapi.testclient import TestClient

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.tables import Call, Candidate, Job
from rewardsmith.service.app import create_app
from tests.stack import TOKEN, Stack

REWARD = "def reward(pole_angle):\n    return pole_angle.cos()\n"


class Api(TestClient):
    """The application without workers. Tests write the rows that workers would."""

    def __init__(self, settings):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        super().__init__(create_app(settings), "http://testserver/api/v1", headers=headers)
        self.store = self.app.state.store

    def submit(self, **spec):
        response = self.post("/jobs", json={"env": "cartpole-swingup"} | spec)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def change(self, job_id, **columns):
        with self.store.write() as session:
            for name, value in columns.items():
                setattr(session.get_one(Job, job_id), name, value)

    def add(self, row):
        with self.store.write() as session:
            session.add(row)
        return row.id

    def add_candidate(self, job_id, slot=0, **columns):
        usual = {"origin": "model", "iteration": 1, "code": REWARD, "status": "finished"}
        return self.add(Candidate(job_id=job_id, slot=slot, **usual | columns))

    def add_call(self, job_id, slot=0, **columns):
        usual = {"iteration": 1, "role": "designer", "model": "manual", "status": "open"}
        messages = [{"role": "user", "content": "Write a reward."}]
        return self.add(
            Call(job_id=job_id, slot=slot, system="Be brief.", messages=messages, **usual | columns)
        )


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def api(request, tmp_path_factory):
    url = request.param == "postgresql" and request.getfixturevalue("postgres").new_database()
    home = tmp_path_factory.mktemp("api")
    with Api(Settings(home=home, token=TOKEN, database_url=url or None)) as client:
        yield client


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`serve --no-workers`, for what needs a real socket."""
    with Stack(tmp_path_factory.mktemp("server"), workers=False, log_level="debug") as running:
        yield running
