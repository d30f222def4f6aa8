from contextlib import ExitStack


def stream(server, job_id, **headers):
    return server.client.sse(f"/api/v1/jobs/{job_id}/events", headers=headers)


def test_events_arrive_live_and_resume_after_the_last_id(server):
    job_id = server.submit()
    with stream(server, job_id) as source:
        events = iter(source)
        first = next(events)
        server.post(f"/jobs/{job_id}/feedback", text="two\n\nevent: lines")
        second = next(events)
        server.post(f"/jobs/{job_id}/cancel")
        (last,) = events
    assert (first.event, first.json()["status"]) == ("job", "queued")
    assert (second.event, second.json()) == ("feedback", {"text": "two\n\nevent: lines"})
    assert last.json()["status"] == "cancelled"
    with stream(server, job_id, **{"Last-Event-ID": first.id}) as source:
        assert list(source) == [second, last]


def test_more_streams_than_the_servers_40_threads_each_hear_their_own_job(server):
    jobs = [server.submit(), server.submit()]
    with ExitStack() as opened:
        streams = []
        for index in range(60):
            streams.append(iter(opened.enter_context(stream(server, jobs[index % 2]))))
        for job_id in jobs:
            server.post(f"/jobs/{job_id}/feedback", text=job_id)
        for index, events in enumerate(streams):
            assert next(e for e in events if e.event == "feedback").json() == {
                "text": jobs[index % 2]
            }


def test_a_stream_ends_when_its_job_is_deleted(server):
    job_id = server.submit()
    with stream(server, job_id) as source:
        events = iter(source)
        next(events)
        server.client.delete(f"/api/v1/jobs/{job_id}")
        assert list(events) == []
