"""What the command line does before any server is involved."""

import json
import shutil
import subprocess
import sys

import pytest

from rewardsmith.cli import doctor
from rewardsmith.cli.failures import report
from rewardsmith.cli.sources import JobSource
from rewardsmith.cli.terminal import write_table
from rewardsmith.core import graphics
from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.files import load_yaml
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.envs.bundles import pack, store_upload
from tests.stack import ROOT, free_port, run_cli

REWARD = "def reward(pole_angle):\n    return pole_angle.cos()\n"


def test_help_imports_nothing_heavy():
    code = "import sys, rewardsmith.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in loaded
    assert not {"pydantic", "sqlalchemy", "httpx2", "rich", "celery", "torch"} & set(loaded)


def test_paths_start_at_the_job_file_and_only_those_are_allowed(tmp_path):
    folder = tmp_path / "lab, 2"
    (folder / "envs").mkdir(parents=True)
    (folder / "mine.py").write_bytes(b"\xef\xbb\xbf" + REWARD.replace("\n", "\r\n").encode())
    (folder / "envs/go2.yaml").write_text("python: go2.py:make\npaths: [../assets]")
    (folder / "job.yaml").write_text(
        "env: envs/go2.yaml\nmodel: replay:replies\nrewards: [mine.py]\nbaseline: mine.py\n"
    )
    source = JobSource.read(folder / "job.yaml")
    assert (source.fields["rewards"], source.fields["baseline"]) == ([REWARD], REWARD)
    assert source.fields["model"] == f"replay:{folder / 'replies'}"
    assert source.allowed() == [str(folder / name) for name in ("envs/go2.py", "assets", "replies")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "a job is a mapping"),
        ("env: a\n\tseed: 1", "line 2"),
        ("env: franka-reach\ncandidate: 3", "the nearest is 'candidates'"),
        ("env: franka-reach\nrewards: [gone.py]", "gone.py"),
    ],
)
def test_a_bad_job_file_gives_one_line_and_status_2(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "job.yaml").write_text(text)
    result = run_cli(tmp_path / "home", "run", tmp_path / "job.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ") and cause in line


def test_env_init_drafts_a_description_that_finds_its_robot_and_overwrites_nothing(tmp_path):
    shutil.copy(ROOT / "examples/own-class/arm.urdf", tmp_path)
    command = ["env", "init", "arm.urdf", "--out", "envs/arm.yaml", "--json"]
    result = run_cli(tmp_path / "home", *command, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == load_yaml((tmp_path / "envs/arm.yaml").read_text())
    store = Store(Settings(home=tmp_path / "home", database_url=None))
    store.migrate()
    assert store_upload(store, pack(tmp_path / "envs/arm.yaml")).env["bundle"]
    again = run_cli(tmp_path / "home", *command, cwd=tmp_path)
    assert again.returncode == 2 and "exists already" in again.stderr


def test_a_bad_setting_is_named(tmp_path):
    result = run_cli(tmp_path, "jobs", device="tpu")
    assert result.returncode == 2
    assert result.stderr.startswith("error: REWARDSMITH_DEVICE: ")


def test_tables_show_markup_and_escape_codes_as_text(capsys):
    write_table(["task"], [["[red]:smile:[/oops] \x1b[2J\x9b\nnext"]])
    assert capsys.readouterr().out.splitlines()[1] == "[red]:smile:[/oops] \ufffd[2J\ufffd next"


def test_doctor_names_the_fix_for_a_database_and_a_broker_that_are_down(tmp_path):
    closed = f"lab:secret-password@127.0.0.1:{free_port()}"
    urls = {"database_url": f"postgresql://{closed}/lab", "broker_url": f"redis://{closed}"}
    result = run_cli(tmp_path, "doctor", "--json", **urls)
    fixes = {c["check"]: c["fix"] for c in json.loads(result.stdout) if c["status"] == "error"}
    assert result.returncode == 1
    assert fixes.keys() == {"database", "broker"}
    assert "REWARDSMITH_DATABASE_URL" in fixes["database"]
    assert "secret-password" not in result.stdout + result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems bring their own GL")
def test_doctor_names_the_package_of_a_missing_gl_library(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REWARDSMITH_HOME", str(tmp_path))
    monkeypatch.setitem(graphics.TO_RENDER, "libegl1", "libEGL-that-is-absent.so.1")
    assert doctor.examine(as_json=False) == 1
    assert "apt-get install libegl1 " in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="other systems bring their own GL")
@pytest.mark.parametrize("verb", ["serve --port 0", "worker", "env show cartpole-swingup"])
def test_no_simulator_starts_without_a_gl_library(tmp_path, monkeypatch, verb):
    (tmp_path / "libXrender.so.1").touch()  # found first, and not loadable
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    result = run_cli(tmp_path / "home", *verb.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "apt-get install libxrender1 " in line


@pytest.mark.parametrize(
    ("server", "token"),
    [
        ("http://127.0.0.1:{port}", "top-secret\nsecond line"),
        ("http://127.0.0.1:{port}/?token=top-secret%C3%B6", ""),
        ("http://lab:top-secret@127.0.0.1:{port}", "another"),
    ],
)
def test_a_token_or_password_that_cannot_be_sent_is_refused_unquoted(tmp_path, server, token):
    result = run_cli(tmp_path, "jobs", "--server", server.format(port=free_port()), token=token)
    assert result.returncode == 2 and "top-secret" not in result.stderr


def test_an_error_and_its_traceback_are_masked(monkeypatch, capsys):
    monkeypatch.setenv("REWARDSMITH_LOG_LEVEL", "debug")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    report(RewardsmithError("sent sk-not-a-real-key"))
    traceback, line = capsys.readouterr().err.splitlines()
    assert traceback.endswith("Error: sent ***") and line == "error: sent ***"
