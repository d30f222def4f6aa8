"""The verbs and their options. Each imports its work late, so that `--help` is instant."""

import io
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from rewardsmith import __version__

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
env_app = Typer(no_args_is_help=True, help="List, measure and draft environments.")
app.add_typer(env_app, name="env")

_ENV = "A built-in name, an upload's id, a description's path, or file.py:factory."
JobId = Annotated[str, Argument(metavar="JOB_ID", show_default=False)]
Rewards = Annotated[list[str], Argument(metavar="FILE...", help="Files with reward code.")]
Input = Annotated[str, Argument(metavar="FILE", help="A text file, or - for standard input.")]
Server = Annotated[
    str | None, Option(metavar="URL", help="Default: a running `serve`, else the embedded stack.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[
    Path | None,
    Option(metavar="DIR", file_okay=False, help="Where to save. Default: exports/JOB_ID."),
]
Metric = Annotated[str | None, Option(metavar="EXPR", help="Default: the environment's own.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rewardsmith {__version__}")
        raise Exit


@app.callback()
def _rewardsmith(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Design reinforcement-learning rewards with a language model, and confirm them in Genesis."""


@app.command()
def run(
    job: Annotated[Path, Argument(metavar="JOB", help="A YAML or JSON job file.")],
    model: Annotated[str | None, Option(help="Instead of the file's model.")] = None,
    seed: Annotated[int | None, Option(help="Instead of the file's seed.")] = None,
    detach: Annotated[bool, Option("--detach", help="Only submit, and print the id.")] = False,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Run a job to its end, print it and save its export."""
    from rewardsmith.cli import running, sources

    source = sources.JobSource.read(job, model=model, seed=seed)
    if detach:
        raise Exit(running.run_detached(source, server, as_json))
    raise Exit(running.run(source, server, out, as_json))


@app.command()
def evaluate(
    files: Rewards,
    env: Annotated[str, Option(help=_ENV)],
    metric: Metric = None,
    baseline: Annotated[str | None, Option(metavar="FILE", help="The reward to beat.")] = None,
    steps: Annotated[int | None, Option(help="Environment steps for each training.")] = None,
    seeds: Annotated[int | None, Option(help="Fresh seeds to confirm the winner on.")] = None,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Train the given rewards in full and compare them."""
    from rewardsmith.cli import running
    from rewardsmith.cli.sources import JobSource, given

    job = {"env": env, "rewards": files, "iterations": 0, "race": False}
    job |= {"training": given({"steps": steps}), "confirm": given({"seeds": seeds})}
    source = JobSource.of(job | given({"metric": metric, "baseline": baseline}), Path.cwd())
    raise Exit(running.run(source, server, out, as_json))


@app.command()
def check(
    files: Rewards,
    env: Annotated[str | None, Option(help=_ENV)] = None,
    metric: Metric = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Validate rewards. Without --env, only what needs no environment."""
    from rewardsmith.cli import environments

    raise Exit(environments.check(files, env, metric, server, as_json))


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    workers: Annotated[bool, Option(help="Run workers too.")] = True,
) -> None:
    """Run the API, the dashboard and workers."""
    from rewardsmith.cli import serving

    serving.serve(host, port, workers)


@app.command()
def worker(
    queue: Annotated[
        list[str] | None, Option(help="design, check or simulate; repeatable. Default: all.")
    ] = None,
    probe: Annotated[
        bool, Option("--probe", help="Only tell, by the exit status, whether one runs here.")
    ] = False,
) -> None:
    """Join the configured broker and database."""
    from rewardsmith.cli import serving

    (serving.probe_workers if probe else serving.work)(queue or [])


@app.command("jobs")
def list_jobs(
    limit: Annotated[int, Option(min=1, help="How many to list.")] = 100,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    from rewardsmith.cli import jobs

    jobs.list_jobs(limit, server, as_json)


@app.command()
def show(
    job_id: JobId,
    candidate: Annotated[str | None, Option(metavar="ID", help="Print this one's code.")] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Print a job as it stands."""
    from rewardsmith.cli import jobs

    jobs.show(job_id, candidate, server, as_json)


@app.command()
def watch(job_id: JobId, server: Server = None, as_json: AsJson = False) -> None:
    """Follow a job to its end. Ctrl-C leaves it running."""
    from rewardsmith.cli import running

    raise Exit(running.watch(job_id, server, as_json))


@app.command()
def export(
    job_id: JobId,
    out: Out = None,
    candidate: Annotated[str | None, Option(metavar="ID", help="Default: the best.")] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Save a reward with its policy, transcript and report."""
    from rewardsmith.cli import jobs

    jobs.export(job_id, out, candidate, server, as_json)


@app.command()
def cancel(job_id: JobId, server: Server = None, as_json: AsJson = False) -> None:
    """End a job with its best result so far."""
    from rewardsmith.cli import jobs

    jobs.cancel(job_id, server, as_json)


@app.command()
def resume(
    job_id: JobId,
    iterations: Annotated[int, Option(help="Rounds to add.")] = 0,
    minutes: Annotated[float | None, Option(help="A new total budget of time.")] = None,
    usd: Annotated[float | None, Option(help="A new total budget of money.")] = None,
    tokens: Annotated[int | None, Option(help="A new total budget of tokens.")] = None,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a job, with more rounds or budget if given."""
    from rewardsmith.cli import running, sources

    budget = sources.given({"minutes": minutes, "usd": usd, "tokens": tokens})
    more = {"iterations": iterations, "budget": budget}
    raise Exit(running.resume(job_id, more, server, out, as_json))


@app.command()
def delete(job_id: JobId, server: Server = None) -> None:
    """Remove a job and its files."""
    from rewardsmith.cli import jobs

    jobs.delete(job_id, server)


@app.command()
def feedback(
    job_id: JobId,
    text: Annotated[str, Argument(metavar="TEXT")],
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Tell the model something in every later round."""
    from rewardsmith.cli import jobs

    jobs.steer(job_id, ["feedback"], {"text": text}, server, as_json)


@app.command()
def submit(
    job_id: JobId,
    file: Input,
    parent: Annotated[str | None, Option(metavar="ID", help="The edited candidate.")] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Enter your own or an edited reward into a job."""
    from rewardsmith.cli import jobs, sources

    body = {"code": sources.read_input(file), "parent": parent}
    jobs.steer(job_id, ["candidates"], body, server, as_json)


@app.command()
def prompts(
    job_id: JobId,
    prompt_id: Annotated[str | None, Argument(metavar="[PROMPT_ID]")] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List a manual job's open prompts, or print one."""
    from rewardsmith.cli import jobs

    jobs.prompts(job_id, prompt_id, server, as_json)


@app.command()
def reply(
    job_id: JobId,
    prompt_id: Annotated[str, Argument(metavar="PROMPT_ID")],
    file: Input,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Answer a manual job's prompt."""
    from rewardsmith.cli import jobs, sources

    body = {"text": sources.read_input(file)}
    jobs.steer(job_id, ["prompts", prompt_id, "reply"], body, server, as_json)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check this machine and its settings, and name each fix."""
    from rewardsmith.cli import doctor

    raise Exit(doctor.examine(as_json))


@env_app.command("list")
def list_envs(server: Server = None, as_json: AsJson = False) -> None:
    """List the catalog and the uploads."""
    from rewardsmith.cli import environments

    environments.list_envs(server, as_json)


@env_app.command("show")
def show_env(
    env: Annotated[str, Argument(metavar="ENV", help=_ENV)],
    metric: Metric = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Measure an environment's variables, speed and scores."""
    from rewardsmith.cli import environments

    environments.show_env(env, metric, server, as_json)


@env_app.command("init")
def init_env(
    robot_file: Annotated[str, Argument(metavar="ROBOT_FILE", help="A URDF or MJCF file.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    fixed: Annotated[
        bool | None, Option("--fixed/--floating", help="Bolt the base down. Default: a guess.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draft a working description from a robot file."""
    from rewardsmith.cli import environments

    environments.init_env(robot_file, out, fixed, as_json)


def main() -> None:
    # As an exception, so that whatever was started is stopped in order.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does
    try:
        app(prog_name="rewardsmith")
    except Exception as error:
        from rewardsmith.cli.failures import report

        sys.exit(report(error))


if __name__ == "__main__":
    main()
