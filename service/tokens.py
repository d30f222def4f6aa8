"""The API's token, which the server and the command line both need."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from rewardsmith.core.errors import InputError
from rewardsmith.core.settings import Settings


def access_token(settings: Settings) -> str:
    """The configured token, else the one kept under `home`, made on first use."""
    if settings.token:
        return usable_token(settings.token.get_secret_value(), "REWARDSMITH_TOKEN")
    path = token_file(settings)
    if not path.exists():
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linking a finished, private file lets exactly one of several first starts win.
        with tempfile.NamedTemporaryFile("w", dir=settings.home) as draft:
            draft.write(secrets.token_hex(24))
            draft.flush()
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return usable_token(path.read_text(encoding="utf-8-sig"), str(path))


def token_file(settings: Settings) -> Path:
    return settings.home / "token"


def usable_token(text: str, source: str) -> str:
    """One that fits in a header. The HTTP library would quote any other in its error."""
    token = text.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source}: a token is one line of ASCII characters, and not empty")
    return token
