"""What the command line does before any server is involved."""

import json
import subprocess
import sys

import pytest

from rewardsmith.cli import doctor
from rewardsmith.cli.sources import JobSource
from rewardsmith.cli.terminal import write_table
from tests.stack import free_port, run_cli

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
    monkeypatch.setitem(doctor.GL_LIBRARIES, "libegl1", "libEGL-that-is-absent.so.1")
    assert doctor.examine(as_json=False) == 1
    assert "apt-get install libegl1 " in capsys.readouterr().out
