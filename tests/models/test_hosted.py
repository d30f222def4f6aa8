"""Both SDKs, through the ledger, against the loopback server."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.store.tables import Event
from rewardsmith.prompts.models.base import Message, Prompt
from rewardsmith.workers.search.calls import LOST_CALLS_NOTE, Interrupted, OutOfBudget, transcript
from tests.models.server import KEY, Answer

PROMPT = Prompt("The environment. " * 200, [Message("user", "Write a reward.")])


@pytest.fixture(params=["anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol"])
def model(request):
    return request.param


@pytest.fixture
def job(new_job, server, model):
    return new_job(server.settings, model=model)


def ask(calls, slot=0):
    return calls.ask(1, slot, "designer", PROMPT)


def ask_together(calls, count):
    with ThreadPoolExecutor(count) as pool:
        return [pool.submit(ask, calls, slot) for slot in range(count)]


def test_a_reply_is_stored_with_its_cost_and_never_requested_again(job, server):
    first = ask(job.calls())
    assert ask(job.calls()) == first
    assert len(server.requests) == 1
    assert (first.text, first.ending) == ("A reply.", "complete")
    [call] = job.rows()
    assert (call.system, call.messages[0]["content"]) == (PROMPT.system, "Write a reward.")
    assert job.row.input_tokens == call.input_tokens > 900
    assert job.row.output_tokens == 50
    # Both models cost $2 and $10 a million tokens; writing the cache costs up to a quarter more.
    assert call.input_tokens * 2e-6 - 1e-9 <= job.row.usd - 50 * 10e-6 <= call.input_tokens * 2.5e-6


def test_a_rounds_samples_run_together_and_all_but_one_hit_the_cache(job, server):
    all_in_flight = threading.Barrier(8, timeout=30)
    server.script = [Answer(before_end=all_in_flight.wait)] * 8
    usages = [future.result().usage for future in ask_together(job.calls(), 8)]
    assert len(server.requests) == 8
    assert sorted(usage.cached_tokens > 800 for usage in usages) == [False] + [True] * 7
    assert min(usage.usd for usage in usages) < max(usage.usd for usage in usages) / 2
    assert job.row.usd == pytest.approx(sum(usage.usd for usage in usages))


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_busy_provider_is_asked_again_at_no_cost(job, server, status):
    server.script = [Answer(status=status)] * 2
    reply = ask(job.calls())
    assert (reply.text, len(server.requests)) == ("A reply.", 3)
    assert job.row.usd == reply.usage.usd


@pytest.mark.parametrize("ending", ["cut", "dropped", "overloaded"])
def test_a_broken_stream_is_discarded_and_paid_for(job, server, ending):
    server.script = [Answer("Half of a", ending=ending)]
    reply = ask(job.calls())
    assert (reply.text, len(server.requests)) == ("A reply.", 2)
    assert job.row.usd > reply.usage.usd


@pytest.mark.parametrize("ending", ["truncated", "refused"])
def test_a_truncated_or_refused_reply_is_kept_and_labelled(job, server, ending):
    server.script = [Answer("Some text", ending=ending)]
    reply = ask(job.calls())
    assert (reply.text, reply.ending, len(server.requests)) == ("Some text", ending, 1)


def test_retries_end_with_the_providers_cause(job, server):
    server.respond = lambda body: Answer("Try\nlater", status=503)
    with pytest.raises(ProviderError, match=r"HTTP 503: .*later.*after 4 attempts"):
        ask(job.calls())


@pytest.mark.parametrize(
    "answer",
    [
        Answer(status=400),
        Answer(status=404),
        Answer("insufficient_quota", status=429),
        Answer(status=429, retry_after_ms=3_600_000),
    ],
)
def test_what_waiting_cannot_cure_fails_at_once(job, server, answer):
    server.script = [answer]
    with pytest.raises(ProviderError):
        ask(job.calls())
    assert len(server.requests) == 1


def test_a_wrong_key_fails_at_once_and_names_the_setting(new_job, server, model):
    provider = model.partition(":")[0]
    job = new_job(server.settings | {f"{provider}_api_key": "wrong"}, model=model)
    with pytest.raises(ProviderError, match=f"{provider.upper()}_API_KEY") as error:
        ask(job.calls())
    assert "wrong" not in str(error.value)
    assert len(server.requests) == 1


def test_a_missing_key_is_named_before_any_call(new_job, model):
    with pytest.raises(ProviderError, match="_API_KEY"):
        new_job(model=model).calls().warm()


def test_an_unreachable_server_names_its_setting(new_job, server, model):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        urls = {"anthropic_base_url": url, "openai_base_url": url}
        with pytest.raises(ProviderError, match="_BASE_URL"):
            ask(new_job(server.settings | urls, model=model).calls())


def test_an_echoed_key_reaches_no_record(job, server):
    server.script = [Answer(f"Your key is {KEY}"), Answer(f"Bad header {KEY}", status=400)]
    calls = job.calls()
    ask(calls)
    with pytest.raises(ProviderError, match="Bad header") as error:
        ask(calls, slot=1)
    records = [vars(row) for row in [job.row, *job.rows(), *job.rows(Event)]]
    assert KEY not in str([records, error.value, transcript(job.store, job.id)])


def test_text_that_a_database_refuses_is_still_stored(job, server):
    server.script = [Answer("a\0b\ud800")]
    assert ask(job.calls()).text == "a\ufffdb?"


def test_a_silent_stream_can_be_interrupted(job, server):
    released = threading.Event()
    server.script = [Answer(before_end=lambda: (setattr(job, "stop", True), released.wait(60)))]
    with pytest.raises(Interrupted):
        ask(job.calls())
    released.set()
    assert job.rows()[0].status == "failed"
    assert job.row.usd > 0


def test_the_wait_before_a_retry_can_be_interrupted(job, server):
    def busy(body):
        job.stop = True
        return Answer(status=429, retry_after_ms=200_000)

    server.respond = busy
    with pytest.raises(Interrupted):
        ask(job.calls())


def longest_reply(body):
    return Answer(output_tokens=body.get("max_tokens") or body["max_completion_tokens"])


def test_calls_in_flight_cannot_overspend(new_job, server, model):
    server.respond = longest_reply
    job = new_job(server.settings, model=model, budget={"usd": 0.25})
    errors = [future.exception() for future in ask_together(job.calls(), 8)]
    assert {type(error) for error in errors} == {type(None), OutOfBudget}
    assert 0.2 < job.row.usd <= 0.25


def test_a_call_that_does_not_fit_waits_for_those_in_flight(new_job, server, model):
    job = new_job(server.settings, model=model, budget={"usd": 0.06})
    assert all(future.result().text for future in ask_together(job.calls(), 6))


def test_a_model_with_no_known_price_is_capped_by_tokens(new_job, server):
    server.respond = longest_reply
    job = new_job(server.settings, model="openai:my-own", budget={"usd": 0, "tokens": 20_000})
    errors = [future.exception() for future in ask_together(job.calls(), 8)]
    assert {type(error) for error in errors} == {type(None), OutOfBudget}
    assert 10_000 < job.row.input_tokens + job.row.output_tokens <= 20_000


def test_a_call_lost_with_its_worker_is_charged_at_its_worst(job, server):
    ask(job.calls())
    with job.store.write() as session:
        call = session.merge(job.rows()[0])
        call.status, call.reply, call.usd = "sent", None, 1.0
    assert ask(job.calls()).text == "A reply."
    assert 1.0 < job.row.usd < 1.1
    assert job.row.notes == [LOST_CALLS_NOTE]


@pytest.mark.parametrize("field", [None, "max_completion_tokens"])
def test_a_compatible_server_gets_only_what_it_understands(new_job, server, field):
    ask(new_job(server.settings | {"openai_token_limit_field": field}, model="openai:x").calls())
    basics = {"model", "messages", "stream", "stream_options"}
    assert set(server.requests[0]) == basics | {field or "max_tokens"}
