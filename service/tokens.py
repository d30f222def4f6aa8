"""The API's token, which the server and the command line both need."""

import contextlib
import os
import secrets
import tempfile

from rewardsmith.core.errors import InputError
from rewardsmith.core.settings import Settings


def access_token(settings: Settings) -> str:
    """The configured token, else the one kept under `home`, made on first use."""
    if settings.token:
        return settings.token.get_secret_value()
    path = settings.home / "token"
    if not path.exists():
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linking a finished, private file lets exactly one of several first starts win.
        with tempfile.NamedTemporaryFile("w", dir=settings.home) as draft:
            draft.write(secrets.token_hex(24))
            draft.flush()
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    token = path.read_text(encoding="utf-8-sig").strip()
    if not token:
        raise InputError(f"{path} is empty; delete it to get a new token")
    return token
