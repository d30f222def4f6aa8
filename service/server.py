"""The API's process. It inherits a socket, so callers can connect before it has started."""

import gc
import socket
import sys
from types import FrameType

import uvicorn

from rewardsmith.core.logs import configure_logging
from rewardsmith.core.settings import Settings
from rewardsmith.service.app import create_app


def serve(settings: Settings, listener: socket.socket) -> None:
    configure_logging(settings)
    app = create_app(settings)
    # Spare every later collection, and the exit, a walk through all that was imported.
    gc.freeze()
    # asyncio sets this only on sockets that it made. Without it, each response waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # The server waits for open responses, and event streams would never end.
            app.state.lookout.close()
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=2
    )
    Server(config).run([listener])


if __name__ == "__main__":
    serve(Settings(), socket.socket(fileno=int(sys.argv[1])))
