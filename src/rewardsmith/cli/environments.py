"""The verbs about environments and single rewards: env list, env show, env init and check."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rewardsmith.cli.connection import connect
from rewardsmith.cli.sources import EnvSource, read_input
from rewardsmith.cli.terminal import clock, one_line, say, score, write, write_json, write_table
from rewardsmith.core.errors import InputError


def check(
    files: Sequence[str], env: str | None, metric: str | None, server: str | None, as_json: bool
) -> int:
    texts = [read_input(file) for file in files]
    source = EnvSource.of(env, Path.cwd()) if env else None
    queues = ["check", "simulate"] if source else ["check"]
    results = []
    with connect(server, queues=queues, allow=source.allowed() if source else []) as client:
        order = {"env": source and source.send(client), "metric": metric}
        for file, text in zip(files, texts, strict=True):
            try:
                response = client.worked("POST", "/checks", {}, json=order | {"code": text})
            except InputError as error:
                field, _, cause = str(error).partition(": ")
                raise (InputError(f"{file}: {cause}") if field == "code" else error) from None
            results.append({"file": file} | response.json())
            if not as_json:
                _write_findings(results[-1])
    if as_json:
        write_json(results)
    return 0 if all(result["valid"] for result in results) else 1


def list_envs(server: str | None, as_json: bool) -> None:
    with connect(server) as client:
        envs = list(client.items("/envs"))
    if as_json:
        return write_json(envs)
    rows = [(e["id"], e["task"] if e["built_in"] else f"{e['name']} (uploaded)") for e in envs]
    write_table(("env", "task"), rows)


def show_env(env: str, metric: str | None, server: str | None, as_json: bool) -> None:
    source = EnvSource.of(env, Path.cwd())
    with connect(server, queues=["simulate"], allow=source.allowed()) as client:
        env_id = source.send(client)
        order = {"env": env_id, "metric": metric}
        measured = client.worked("POST", "/preflights", {}, json=order).json()
        shown = client.get(f"/envs/{env_id}") | measured
    write_json(shown) if as_json else _write_env(shown)


def init_env(robot_file: str, out: Path | None, fixed: bool | None, as_json: bool) -> None:
    from rewardsmith.core.files import load_yaml
    from rewardsmith.envs.robots.draft import draft

    if out and out.exists():
        raise InputError(f"{out} exists already; remove it or give another --out")
    text = draft(robot_file, out.resolve().parent if out else Path.cwd(), fixed)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8")
        say(f"Wrote {out}. Next: `rewardsmith env show {out}`.")
    if as_json:
        write_json(load_yaml(text))
    elif not out:
        write(text.rstrip())


def _write_findings(result: dict[str, Any]) -> None:
    for finding in result["findings"]:
        place = ":".join(str(part) for part in (result["file"], finding["line"]) if part)
        write(one_line(f"{place}: {finding['level']}: {finding['message']} [{finding['code']}]"))
    write(f"{result['file']}: {'valid' if result['valid'] else 'invalid'}")


def _write_env(env: dict[str, Any]) -> None:
    write(one_line(f"{env['name']}: {env['about']}").rstrip(":"))
    if env["task"]:
        write(f"Task: {env['task']}")
    write(f"Episode: {env['horizon']} steps of {env['dt']:g} s")
    write(f"Actions: {', '.join(env['action_names'])}")
    for name, rule in env["failures"].items():
        write(f"Fails ({name}): {rule}")
    if env["metric"]:
        write(f"Metric ({env['metric']['over']}): {env['metric']['expr']}")
        zero, random = score(env["zero_score"]), score(env["random_score"])
        write(f"Scores: {zero} with zero actions, {random} with random ones")
    write(
        f"Speed: {env['steps_per_second']:,.0f} steps/s on {env['device']}; a training of "
        f"{env['training']['steps']:,} steps takes about {clock(env['training_seconds'])} min\n"
    )
    rows = [
        (
            v["name"],
            f"({', '.join(['N', *map(str, v['shape'])])}{')' if v['shape'] else ',)'}",
            "bool" if v["dtype"] == "bool" else f"{v['low']:.3g} to {v['high']:.3g}",
            v["unit"],
            v["frame"],
            v["about"] + (f" [{', '.join(v['labels'])}]" if v["labels"] else ""),
        )
        for v in env["variables"]
    ]
    write_table(("variable", "shape", "seen", "unit", "frame", "about"), rows)
    for warning in env["warnings"]:
        write(f"Warning: {warning}")
