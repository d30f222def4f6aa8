"""Following a job on standard error: a live table on a terminal, plain lines elsewhere."""

import time
from contextlib import AbstractContextManager, nullcontext

from rich.console import Group
from rich.live import Live
from rich.text import Text

from rewardsmith.cli.client import NO_WORKERS, Client, Json, Unavailable, job_path
from rewardsmith.cli.terminal import clock, console, one_line, say, score, table

ENDED = ("succeeded", "failed", "cancelled")
_LIVE_ROWS = 16
_REFRESH_SECONDS = 2


def follow(client: Client, job_id: str, after: int | None = None) -> Json:
    """The job once it has ended. Notices are shown from the event `after`, by default from now."""
    progress = Progress(client, job_id)
    if progress.job["status"] not in ENDED and client.lacks_workers():
        say(f"Waiting: {NO_WORKERS}.")
    with progress.display():
        while True:
            try:
                job = progress.reload()
                if job["status"] in ENDED and after is None:
                    return job
                start, after = job["last_event_id"] if after is None else after, None
                for kind, data in client.events(job_id, start):
                    progress.hear(kind, data)
            except Unavailable:
                if client.address.only_job:  # a one-shot stack does not come back
                    raise
                client.await_return()


class Progress:
    def __init__(self, client: Client, job_id: str) -> None:
        self._client = client
        self._path = job_path(job_id)
        self._screen = console(stderr=True)
        self._live = self._screen.is_terminal and not self._screen.is_dumb_terminal
        self._started = time.monotonic()
        self._candidates: dict[str, Json] = {}
        self._stage = ""
        self._prompts_told: set[str] = set()
        self._read_job()

    def display(self) -> AbstractContextManager[object]:
        if not self._live:
            return nullcontext()
        return Live(console=self._screen, get_renderable=self._render, transient=True)

    def reload(self) -> Json:
        self._read_job()
        candidates = self._client.items(f"{self._path}/candidates", limit=1000)
        self._candidates = {candidate["id"]: candidate for candidate in candidates}
        if self.job["status"] not in ENDED:
            self._tell_stage(self.job)
            self._tell_prompts()
        return self.job

    def hear(self, kind: str, data: Json) -> None:
        if kind == "job" or time.monotonic() - self._read_at > _REFRESH_SECONDS:
            self._read_job()
        if kind == "job":
            self._tell_stage(data)
        elif kind == "candidate":
            self._hear_candidate(data)
        elif kind == "prompt":
            self._tell_prompts()
        elif kind in ("notice", "feedback"):
            self._tell(("Feedback: " if kind == "feedback" else "") + data["text"])

    def _read_job(self) -> None:
        self.job, self._read_at = self._client.get(self._path), time.monotonic()

    def _hear_candidate(self, data: Json) -> None:
        before = self._candidates.get(data["id"], {})
        # The live display's thread reads the old dict meanwhile.
        self._candidates = self._candidates | {data["id"]: before | data}
        settled = data["status"] not in ("queued", "training", before.get("status"))
        if settled and not self._live:
            result = f", score {score(data['score'])}" if data["score"] is not None else ""
            steps = f" at {data['steps']:,} steps" if data["steps"] else ""
            self._tell(f"{self._name(data)} {data['status']}{steps}{result}")

    def _tell_stage(self, state: Json) -> None:
        stage = self._describe(state)
        if stage != self._stage and not self._live and state["status"] not in ENDED:
            self._tell(stage + self._time_left())
        self._stage = stage

    def _tell_prompts(self) -> None:
        open_ids = {prompt["id"] for prompt in self._client.items(f"{self._path}/prompts")}
        if open_ids and not open_ids & self._prompts_told:
            job_id = self.job["id"]
            self._tell(
                f"Prompts wait for you: read them with `rewardsmith prompts {job_id}`, "
                f"and answer with `rewardsmith reply {job_id} PROMPT_ID FILE`."
            )
        self._prompts_told = open_ids

    def _tell(self, text: str) -> None:
        if self._live:
            self._screen.print(one_line(text))
        else:
            say(f"[{clock(time.monotonic() - self._started)}] {text}")

    def _name(self, candidate: Json) -> str:
        is_baseline = candidate["id"] == (self.job["baseline"] or {}).get("id")
        return "baseline" if is_baseline else str(candidate["id"])

    def _describe(self, state: Json) -> str:
        if state["status"] != "running":
            return str(state["status"])
        if state["phase"] in ("design", "race") and state["iteration"]:
            return f"round {state['iteration']} of {self.job['iterations']}: {state['phase']}"
        return str(state["phase"] or "starting")

    def _time_left(self) -> str:
        left = self.job["seconds_left"]
        if left is None or self.job["status"] != "running":
            return ""
        return f", about {clock(max(left - (time.monotonic() - self._read_at), 1))} left"

    def _render(self) -> Group:
        job = self.job
        heading = f"[{clock(time.monotonic() - self._started)}] {self._stage}{self._time_left()}"
        if job["best"]:
            heading += f", best {score(job['best']['score'])}"
        if job["usage"]["usd"]:
            heading += f", ${job['usage']['usd']:.2f}"
        candidates = sorted(
            self._candidates.values(),
            key=lambda c: (c["status"] != "training", -c["iteration"], -(c["score"] or 0)),
        )
        rows = [
            (self._name(c), c["iteration"], c["status"], f"{c['steps']:,}", score(c["score"]))
            for c in candidates[:_LIVE_ROWS]
        ]
        grid = [table(("candidate", "round", "status", "steps", "score"), rows)] if rows else []
        return Group(Text(heading, style="bold"), *grid)
