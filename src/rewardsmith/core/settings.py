"""The operator's settings, read from environment variables."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from rewardsmith.core.errors import InputError


class Settings(BaseSettings):
    """Each field is `REWARDSMITH_<NAME>`, except the providers' own variables."""

    model_config = SettingsConfigDict(
        env_prefix="REWARDSMITH_",
        env_ignore_empty=True,
        populate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".rewardsmith")
    """Where the embedded database, broker, artifacts and token live."""
    cache: Path = Field(default_factory=lambda: Path.home() / ".cache" / "rewardsmith")
    """Compiled kernels and unpacked robots. Safe to delete."""
    database_url: SecretStr | None = None
    """A `postgresql://`, `postgres://` or `sqlite:///` URL. Default: SQLite under `home`."""
    broker_url: SecretStr | None = None
    """A Redis URL. Default: SQLite under `home`."""
    artifacts_url: str | None = None
    """An fsspec URL such as `s3://bucket/prefix`. Default: a folder under `home`."""

    server: str | None = None
    """The server that command-line verbs talk to. Default: the embedded stack."""
    token: SecretStr | None = None
    """The API's bearer token. Default: one generated at first start."""
    allow: Annotated[list[str], NoDecode] = []
    """Server-side folders and hub ids that requests may name: comma-separated, or a JSON list."""
    allow_unconfined_uploads: bool = False
    """Load uploaded robot files even where the kernel cannot confine the simulator."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to simulate. `auto` is CUDA when present."""
    simulators: int | None = Field(None, ge=1)
    """Simulation workers on this machine. Default: one per GPU, else one per core."""
    lease_seconds: float = Field(20, ge=2)
    """How long work may go without a heartbeat before it is handed out again."""
    only_job: str | None = None
    """Set by one-shot verbs such as `run`: their stack works on this job alone."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    anthropic_api_key: SecretStr | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    anthropic_base_url: str | None = Field(None, validation_alias="ANTHROPIC_BASE_URL")
    openai_api_key: SecretStr | None = Field(None, validation_alias="OPENAI_API_KEY")
    openai_base_url: str | None = Field(None, validation_alias="OPENAI_BASE_URL")
    openai_token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """How to cap a reply's length. Default: `max_tokens` only with a custom base URL."""
    context_tokens: int | None = Field(None, ge=1024)
    """The model's context length, for a server whose model is not a known one."""

    @field_validator("allow", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        if isinstance(value, str) and value.startswith("["):
            return json.loads(value)
        if isinstance(value, str):
            return [entry.strip() for entry in value.split(",") if entry.strip()]
        return value

    @field_validator("home", "cache")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    def require_allowed(self, name: str) -> None:
        """Refuse a hub id or server-side path that the operator has not allowed."""
        path = Path(name)
        folders = [Path(entry).resolve() for entry in self.allow if Path(entry).is_absolute()]
        inside = path.is_absolute() and any(map(path.resolve().is_relative_to, folders))
        if not inside and name not in self.allow:
            raise InputError(
                f"{name} is not allowed on this server; the operator can add it, "
                "or an absolute folder that holds it, to REWARDSMITH_ALLOW"
            )
