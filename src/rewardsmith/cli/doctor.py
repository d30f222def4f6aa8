"""Checking what a job needs of this machine and its settings. Each problem comes with its fix."""

import secrets
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import Literal, NamedTuple

from rewardsmith.cli.failures import cause, load_settings
from rewardsmith.cli.terminal import one_line, write, write_json
from rewardsmith.core.graphics import installation, missing_libraries
from rewardsmith.core.logs import redact
from rewardsmith.core.model_names import default_model_name, split_model_name
from rewardsmith.core.queue import backlog
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.workers.child.confinement import FULL_ISOLATION, available_isolation
from rewardsmith.workers.devices import simulator_devices

_LOW_DISK_BYTES = 2 * 2**30


class Result(NamedTuple):
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str | None = None


def examine(as_json: bool) -> int:
    settings = load_settings()
    results = {name: _attempt(check, fix, settings) for name, (check, fix) in _CHECKS.items()}
    if as_json:
        write_json([{"check": name} | result._asdict() for name, result in results.items()])
    else:
        for name, result in results.items():
            write(f"{result.status:8}{name:13}{one_line(result.detail)}")
            if result.fix:
                write(f"{'':21}Fix: {result.fix}")
    return int(any(result.status == "error" for result in results.values()))


def _attempt(check: Callable[[Settings], Result], fix: str, settings: Settings) -> Result:
    try:
        return check(settings)
    except Exception as error:
        return Result("error", redact(cause(error), settings), fix)


def _device(settings: Settings) -> Result:
    devices = simulator_devices(settings)
    detail = (
        f"{len(devices)} x {', '.join(sorted(set(devices)))}; "
        f"torch {version('torch')}, Genesis {version('genesis-world')}"
    )
    if settings.device == "auto" and devices[0] == "cpu" and shutil.which("nvidia-smi"):
        return Result("warning", f"{detail}; the NVIDIA GPU is not used", _CUDA_FIX)
    return Result("ok", detail)


def _graphics(_: Settings) -> Result:
    if missing := missing_libraries(rendering=True):
        return Result("error", f"missing {', '.join(missing.values())}", installation(missing))
    return Result("ok", "the GL libraries load")


def _confinement(_: Settings) -> Result:
    isolation = available_isolation()
    if isolation == FULL_ISOLATION:
        return Result("ok", isolation)
    return Result("warning", f"{isolation}, where {FULL_ISOLATION} is full", _CONFINEMENT_FIX)


def _database(settings: Settings) -> Result:
    store = Store(settings)
    store.migrate()
    return Result("ok", store.engine.url.set(query={}).render_as_string(hide_password=True))


def _broker(settings: Settings) -> Result:
    waiting = backlog(settings, "design")
    kind = "as configured" if settings.broker_url else "embedded"
    return Result("ok", f"{kind}, {waiting} design messages waiting")


def _artifacts(settings: Settings) -> Result:
    artifacts, key = Store(settings).artifacts, f"doctor/{secrets.token_hex(4)}"
    artifacts.write(key, b"")
    artifacts.delete(key)
    if (free := shutil.disk_usage(settings.home).free) < _LOW_DISK_BYTES:
        fix = "free some space, for example with `rewardsmith delete`, or move REWARDSMITH_HOME"
        return Result("warning", f"{free >> 20} MiB free under {settings.home}", fix)
    return Result("ok", "writable")


def _model(settings: Settings) -> Result:
    name = default_model_name(settings)
    provider, target = split_model_name(name)
    if provider != "local":
        return Result("ok", f"{name}; its key is set, and was not tried")

    from huggingface_hub import try_to_load_from_cache

    cached = isinstance(try_to_load_from_cache(target, "config.json"), str)
    state = "downloaded" if cached else "downloads at first use"
    return Result("warning", f"{name} ({state}); a hosted model designs far better", _KEY_FIX)


_CUDA_FIX = "install the NVIDIA driver and a CUDA build of torch, or set REWARDSMITH_DEVICE=cpu"
_CONFINEMENT_FIX = "use Linux 5.13 or newer with Landlock enabled, and install libseccomp2"
_KEY_FIX = "set ANTHROPIC_API_KEY or OPENAI_API_KEY"
_HOME = "or make REWARDSMITH_HOME writable"
# Each check, with the fix for when it raises.
_CHECKS: dict[str, tuple[Callable[[Settings], Result], str]] = {
    "device": (_device, _CUDA_FIX),
    "graphics": (_graphics, "install Mesa's GL and EGL libraries"),
    "confinement": (_confinement, _CONFINEMENT_FIX),
    "database": (_database, f"start the server in REWARDSMITH_DATABASE_URL, {_HOME}"),
    "broker": (_broker, f"start the server in REWARDSMITH_BROKER_URL, {_HOME}"),
    "artifacts": (_artifacts, f"check REWARDSMITH_ARTIFACTS_URL and the s3 extra, {_HOME}"),
    "model": (_model, _KEY_FIX),
}
