"""Model names, manual replies and replays."""

import subprocess
import sys

import pytest

from rewardsmith.core.errors import InputError
from rewardsmith.core.model_names import DEFAULT_LOCAL_MODEL, check_model_name, default_model_name
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.tables import Event
from rewardsmith.prompts.models.base import Message, Prompt
from rewardsmith.workers.search.calls import AwaitingReply, OutOfReplies, transcript
from tests.models.server import Answer

PROMPT = Prompt("The environment.", [Message("user", "Write a reward.")])


def folder_of(path, files):
    path.mkdir(parents=True)
    for name, text in files.items():
        (path / name).write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("local", f"local:{DEFAULT_LOCAL_MODEL}"),
        ("OpenAI: qwen3:8b", "openai:qwen3:8b"),
        ("manual", "manual"),
        ("replay:/replies/a", "replay:/replies/a"),
    ],
)
def test_a_name_is_stored_in_one_form(name, stored):
    assert check_model_name(name, Settings(allow=["/replies"])) == stored


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("antropic:x", "nearest is 'anthropic'"),
        ("local:someone/model", "REWARDSMITH_ALLOW"),
        ("replay:/replies/../other", "REWARDSMITH_ALLOW"),
        ("replay", "absolute path"),
        ("openai:two\nlines", "not a model id"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        check_model_name(name, Settings(allow=["/replies"]))


def test_the_default_is_the_provider_with_a_key_and_is_stored(new_job):
    assert default_model_name(new_job().store.settings).startswith("local:")
    job = new_job({"openai_api_key": "key"})
    job.calls().warm()
    assert job.row.model.startswith("openai:")
    assert job.row.model in job.rows(Event)[0].data["text"]


def test_a_manual_prompt_stays_open_until_it_is_answered(new_job):
    job = new_job(model="manual")
    for _ in range(2):
        with pytest.raises(AwaitingReply):
            job.calls().ask(1, 0, "designer", PROMPT)
    [call] = job.rows()
    assert call.status == "open"
    assert [event.data for event in job.rows(Event) if event.kind == "prompt"] == [{"id": call.id}]
    with job.store.write() as session:
        call.status, call.reply = "answered", "Mine."
        session.merge(call)
    assert job.calls().ask(1, 0, "designer", PROMPT).text == "Mine."


def test_a_flat_folder_fills_slots_in_name_order_until_it_runs_out(new_job, tmp_path):
    files = {"c.py": "third", "a.md": "\ufefffirst\r\n", "b.md": "second"}
    folder = folder_of(tmp_path / "flat", files | {".DS_Store": "", "README.md": ""})
    calls = new_job(model=f"replay:{folder}", candidates=2).calls()
    assert calls.code_only
    texts = [calls.ask(*place, "designer", PROMPT).text for place in [(2, 0), (1, 1), (1, 0)]]
    assert texts == ["third", "second", "first\n"]
    assert calls.ask(1, 0, "critic-1", PROMPT) is None
    with pytest.raises(OutOfReplies):
        calls.ask(2, 1, "designer", PROMPT)


@pytest.mark.parametrize(
    ("files", "cause"),
    [(None, "does not exist"), ({}, "no replies"), ({"calls.json": "[]"}, "not a transcript")],
)
def test_an_unusable_folder_is_named(new_job, tmp_path, files, cause):
    if files is not None:
        folder_of(tmp_path / "replies", files)
    with pytest.raises(InputError, match=cause):
        new_job(model=f"replay:{tmp_path / 'replies'}").calls().warm()


def test_a_transcript_replays_every_call_at_no_cost(new_job, server, tmp_path):
    places = [(1, 0, "designer"), (1, 0, "critic-1"), (2, -1, "analyzer")]
    server.script = [Answer("one"), Answer("two ü", ending="truncated"), Answer("three")]
    job = new_job(server.settings, model="openai:gpt-6.2-sol")
    recorded = [job.calls().ask(*place, PROMPT) for place in places]
    folder_of(tmp_path / "export" / "transcript", transcript(job.store, job.id))

    again = new_job(model=f"replay:{tmp_path / 'export'}")
    calls = again.calls()
    replayed = [calls.ask(*place, PROMPT) for place in places]
    assert [(r.text, r.ending) for r in replayed] == [(r.text, r.ending) for r in recorded]
    assert not calls.code_only
    assert again.row.usd == 0
    assert all(call.model.startswith("replay:") for call in again.rows())
    assert calls.ask(1, 0, "critic-2", PROMPT) is None
    with pytest.raises(OutOfReplies):
        calls.ask(2, 0, "designer", PROMPT)


def test_the_transcript_of_a_flat_replay_is_code_only_too(new_job, tmp_path):
    job = new_job(model=f"replay:{folder_of(tmp_path / 'flat', {'a.py': 'code'})}")
    job.calls().ask(1, 0, "coder", PROMPT)
    folder = folder_of(tmp_path / "transcript", transcript(job.store, job.id))
    assert new_job(model=f"replay:{folder}").calls().code_only


def test_the_ledger_imports_no_sdk():
    code = "import sys, rewardsmith.workers.search.calls; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anthropic", "openai", "torch", "transformers", "genai_prices"} & set(loaded)
