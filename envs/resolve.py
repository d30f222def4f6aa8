"""From what a job's `env` says to an environment with nothing left to look up."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from rewardsmith.core.errors import InputError, unknown_name
from rewardsmith.core.files import load_yaml, read_text
from rewardsmith.core.schemas.base import parse
from rewardsmith.core.schemas.environment import Description, PythonClass, ResolvedEnv
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Upload
from rewardsmith.envs.adapter.source import source_digest, split_factory
from rewardsmith.envs.overrides import extend
from rewardsmith.envs.robots.files import CATALOG, is_shipped, prepare

UPLOAD_PREFIX = "env-"


def catalog() -> list[str]:
    """The names of the built-in environments."""
    return sorted(path.stem for path in CATALOG.glob("*.yaml"))


def built_in(name: str) -> ResolvedEnv:
    """A catalog environment, whatever the letter case of its name."""
    spelled = "-".join(name.lower().replace("_", " ").split())
    if spelled not in catalog():
        raise InputError(unknown_name("environment", name[:200], catalog()))
    return ResolvedEnv(name=spelled, description=parse(Description, _catalog_data(spelled)))


def resolve(env: str | dict[str, Any], store: Store, attached: Collection[str] = ()) -> ResolvedEnv:
    """Resolve a built-in name, an upload's id, a description or a Python class.

    `attached` lists the robot files that are being uploaded with a description.
    """
    if isinstance(env, str):
        found = _look_up(env, store)
        # A class lives on the disk, where it may have been edited or forbidden since.
        return _python_class(found.python_class, store.settings) if found.python_class else found

    bundle, files = None, {*attached}
    if "extends" in env:
        if not isinstance(env["extends"], str):
            raise InputError("extends: give a built-in name or an upload's id")
        base = _look_up(env["extends"], store)
        inherited = base.definition.model_dump(mode="json", exclude_unset=True)
        env = extend(inherited, {key: value for key, value in env.items() if key != "extends"})
        bundle = base.bundle
        files |= {entity.get("file") for entity in inherited.get("entities", {}).values()}
    if "python" in env:
        return _python_class(parse(PythonClass, env), store.settings)

    description = parse(Description, env)
    for name, entity in description.entities.items():
        if entity.file and is_shipped(entity.file):
            prepare(entity.file, None)
        elif entity.file and entity.file not in files:
            raise InputError(
                f"entities.{name}.file: {entity.file!r} did not come with the description; "
                "upload both in a zip, or name one of Genesis's robots as genesis:<path>"
            )
    return ResolvedEnv(name=description.name, description=description, bundle=bundle)


@cache
def _catalog_data(name: str) -> Any:
    return load_yaml(read_text(CATALOG / f"{name}.yaml"))


def _look_up(name: str, store: Store) -> ResolvedEnv:
    upload_id = name.strip().lower()
    if not (upload_id.startswith(UPLOAD_PREFIX) and upload_id.isprintable()):
        return built_in(name)
    with store.read() as session:
        upload = session.get(Upload, upload_id)
    if upload is None:
        raise InputError(f"no environment was uploaded as {name[:200]!r}")
    return ResolvedEnv.model_validate(upload.env)


def _python_class(python_class: PythonClass, settings: Settings) -> ResolvedEnv:
    file, factory = split_factory(python_class.python)
    paths = [file, *map(Path, python_class.paths)]
    for path in paths:
        if not path.is_absolute() or "\0" in str(path):
            raise InputError(f"give the absolute path of {path} on the server")
        settings.require_allowed(str(path))
        if not path.exists():
            raise InputError(f"{path} does not exist on the server")
    file, *others = (path.resolve() for path in paths)
    located = {"python": f"{file}:{factory}", "paths": list(map(str, others))}
    python_class = python_class.model_copy(update=located)
    digest = source_digest(python_class, settings.home)
    return ResolvedEnv(name=file.stem, python_class=python_class, source_digest=digest)
