"""The API and the dashboard as one ASGI application."""

import warnings
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic.warnings import UnsupportedFieldAttributeWarning

from rewardsmith import __version__
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.service.auth import TokenAuth
from rewardsmith.service.dashboard.routes import install as install_dashboard
from rewardsmith.service.problems import MEDIA_TYPE, Problem, install_problems
from rewardsmith.service.routes import environments, events, exports, jobs, operations, steering
from rewardsmith.service.tokens import access_token
from rewardsmith.service.traffic import AccessLog, BodyLimit

_PROBLEM = {
    "description": "An RFC 9457 problem document.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


class Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add what the middleware and the error handlers do, which FastAPI cannot see."""
        schema = super().openapi()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        return schema


def create_app(settings: Settings) -> FastAPI:
    # FastAPI silences this itself, but our schemas are built later, at their first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)
    app = Service(
        title="Rewardsmith",
        version=__version__,
        summary="Designs reinforcement-learning rewards and confirms them in Genesis.",
        docs_url=None,
        redoc_url=None,
        responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store = Store(settings)
    app.state.store.migrate()
    app.state.lookout = events.Lookout(app.state.store)

    install_problems(app)
    app.add_middleware(BodyLimit)
    app.add_middleware(TokenAuth, token=access_token(settings))
    app.add_middleware(AccessLog)

    for module in (jobs, steering, events, exports, environments):
        app.include_router(module.router, prefix="/api/v1")
    app.include_router(operations.router)
    _install_reference_page(app)
    install_dashboard(app)
    return app


def _install_reference_page(app: FastAPI) -> None:
    """FastAPI's own page loads its scripts from the internet."""

    @app.get("/docs", include_in_schema=False)
    async def reference() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="/openapi.json",
            title="Rewardsmith API",
            swagger_js_url="/docs/assets/swagger-ui-bundle.js",
            swagger_css_url="/docs/assets/swagger-ui.css",
            swagger_favicon_url="data:,",
        )

    app.mount("/docs/assets", StaticFiles(directory=Path(__file__).parent / "swagger"))
