"""The user's files: a job, with the rewards, environment and model folder that it names."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewardsmith.core.errors import InputError
from rewardsmith.core.files import load_yaml, read_text
from rewardsmith.core.model_names import split_model_name
from rewardsmith.core.schemas.base import parse
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.envs.adapter.source import split_factory

if TYPE_CHECKING:
    from rewardsmith.cli.client import Client

_ENV_SUFFIXES = (".yaml", ".yml", ".json", ".zip", ".urdf", ".xml")


@dataclass
class EnvSource:
    """A name or id, or something on this machine's disk that has to be uploaded."""

    value: str | dict[str, Any] | Path
    folder: Path

    @classmethod
    def of(cls, value: str | dict[str, Any], folder: Path) -> "EnvSource":
        if isinstance(value, str) and ".py:" in value:
            return cls({"python": value}, folder)
        if isinstance(value, str) and ("/" in value or value.lower().endswith(_ENV_SUFFIXES)):
            path = _beside(folder, value)
            return cls(path, path.parent)
        return cls(value, folder)

    def allowed(self) -> list[str]:
        """The files of a Python class, which stay where they are."""
        data: Any = self.value
        if isinstance(data, Path) and data.suffix.lower() != ".zip":
            data = _load(data)
        if not isinstance(data, dict) or not isinstance(data.get("python"), str):
            return []
        paths = data["paths"] if isinstance(data.get("paths"), list) else []
        names = [split_factory(data["python"])[0], *paths]
        return [str(_beside(self.folder, str(name))) for name in names]

    def send(self, client: "Client") -> str:
        """What a request's `env` should say."""
        if isinstance(self.value, str):
            return self.value
        from rewardsmith.envs.bundles import pack, pack_inline

        if isinstance(self.value, dict):
            content = pack_inline(self.value, self.folder)
        elif self.value.suffix.lower() != ".zip":
            content = pack(self.value)
        elif self.value.is_file():
            content = self.value.read_bytes()
        else:
            raise InputError(f"cannot read {self.value}: no such file")
        return str(client.request("POST", "/envs", content=content).json()["id"])


@dataclass
class JobSource:
    """A valid job in which only `env` may still refer to this machine."""

    fields: dict[str, Any]
    env: EnvSource
    reward_names: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, **overrides: Any) -> "JobSource":
        data = _load(path)
        if not isinstance(data, dict):
            raise InputError(f"{path}: a job is a mapping, with fields such as env and task")
        if overrides.get("model"):
            overrides["model"] = _located_model(overrides["model"], Path.cwd())
        try:
            return cls.of(data | given(overrides), path.parent)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def of(cls, data: dict[str, Any], folder: Path) -> "JobSource":
        """`folder` is where relative paths start."""
        spec = parse(JobSpec, data)
        fields = spec.model_dump(mode="json", exclude_unset=True)
        if spec.rewards:
            fields["rewards"] = [_reward(folder, entry) for entry in spec.rewards]
        if spec.baseline:
            fields["baseline"] = _reward(folder, spec.baseline)
        if spec.model:
            fields["model"] = _located_model(spec.model, folder)
        names = ["" if "\n" in entry else entry for entry in spec.rewards]
        return cls(fields, EnvSource.of(spec.env, folder), names)

    def allowed(self) -> list[str]:
        return self.env.allowed() + allowed_by_model(self.fields.get("model"))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def allowed_by_model(model: str | None) -> list[str]:
    provider, target = split_model_name(model or "manual")
    return [target] if provider in ("local", "replay") and target else []


def read_input(path: str) -> str:
    """A file's text, or standard input's for `-`."""
    if path != "-":
        return read_text(path)
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8 text") from None


def _load(path: Path) -> Any:
    text = read_text(path)
    try:
        return load_yaml(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _beside(folder: Path, name: str) -> Path:
    return (folder / Path(name).expanduser()).resolve()


def _reward(folder: Path, entry: str) -> str:
    """A path, or, with several lines, the source itself as in the API."""
    return entry if "\n" in entry else read_text(_beside(folder, entry))


def _located_model(model: str, folder: Path) -> str:
    provider, target = split_model_name(model)
    path = _beside(folder, target)
    if target and (provider == "replay" or (provider == "local" and path.is_dir())):
        return f"{provider}:{path}"
    return model
