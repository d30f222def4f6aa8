"""Who may call: the bearer of the token, or a browser that has opened the printed link."""

import hmac

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rewardsmith.service.problems import problem

_LOGIN = "/login"
_PUBLIC = ("/healthz", "/openapi.json", "/docs", _LOGIN)
_PUBLIC_FOLDERS = ("/docs/", "/static/")
_COOKIE_SECONDS = 30 * 24 * 3600


class TokenAuth:
    """Guards every path that is not public, so that a new route cannot forget to."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token
        # Cookies ignore ports: each server needs a name of its own, and must not store the token.
        self._cookie_name = "rewardsmith-" + _derive(token, "name")[:8]
        self._cookie = _derive(token, "value")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send)

    def _intercept(self, request: Request) -> Response | None:
        path = request.scope["path"]
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _equal(bearer.strip(), self._token):
            return None
        if request.method == "GET" and _equal(request.query_params.get("token", ""), self._token):
            return self._sign_in(request)
        if path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS):
            return None
        if _equal(request.cookies.get(self._cookie_name, ""), self._cookie):
            if _from_our_own_page(request):
                return None
            return problem(403, "a request from another origin needs the bearer token")
        if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
            return RedirectResponse(_LOGIN, status_code=303)
        return problem(
            401,
            "the token is missing or wrong: send `Authorization: Bearer <token>`, "
            "or open the link that `rewardsmith serve` prints on a terminal",
            headers={"WWW-Authenticate": "Bearer"},
        )

    def _sign_in(self, request: Request) -> Response:
        """Trade the token for a cookie, and take it out of the address bar."""
        query = request.url.remove_query_params("token").query
        # With two leading slashes the path would name another host.
        path = "/" + request.scope["path"].removeprefix(_LOGIN).lstrip("/")
        response = RedirectResponse(f"{path}?{query}" if query else path, status_code=303)
        # Uvicorn heeds this header only from a proxy on loopback. Believing it loosens nothing.
        forwarded = request.headers.get("x-forwarded-proto", "")
        response.set_cookie(
            self._cookie_name,
            self._cookie,
            max_age=_COOKIE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https" or forwarded.startswith("https"),
        )
        return response


def _from_our_own_page(request: Request) -> bool:
    """SameSite alone would trust every other port of this host, such as a neighbour's notebook."""
    reads = request.method in ("GET", "HEAD")
    if site := request.headers.get("sec-fetch-site"):
        follows_link = reads and request.headers.get("sec-fetch-dest") == "document"
        return site in ("same-origin", "none") or follows_link
    # Browsers send no Sec-Fetch headers over plain HTTP to a host other than localhost.
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2] == request.headers.get("host")
    return reads


def _derive(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), f"cookie {purpose}".encode(), "sha256").hexdigest()


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
