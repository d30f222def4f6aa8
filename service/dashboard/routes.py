"""Adding the dashboard to the service."""

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles

from rewardsmith.service.dashboard import pages, replays
from rewardsmith.service.dashboard.rendering import STATIC, static_url


def install(app: FastAPI) -> None:
    app.include_router(replays.router, prefix="/api/v1")
    app.include_router(pages.router, include_in_schema=False)
    app.mount(static_url(), GZipMiddleware(StaticFiles(directory=STATIC), compresslevel=1))
