"""Turning templates into pages. All values are escaped, and only our own scripts may run."""

import base64
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rewardsmith import __version__
from rewardsmith.service.dashboard import listings, wording

STATIC = Path(__file__).parent / "static"


def static_url(name: str = "") -> str:
    """The version is in the address, so that no browser keeps an older release's scripts."""
    return f"/static/{__version__}/{name}".rstrip("/")


def inline_source(content: str) -> str:
    """The Content-Security-Policy source that allows one inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


# three.js's add-ons import it by its bare name.
_IMPORT_MAP = json.dumps({"imports": {"three": static_url("vendor/three/three.module.js")}})
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' {inline_source(_IMPORT_MAP)}; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(wording.FILTERS, highlighted=listings.highlighted)
    templates.globals.update(
        static=static_url, import_map=_IMPORT_MAP, version=__version__, diff=listings.diff
    )
    return templates


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)


def page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(render(template, **context), status, _HEADERS)
