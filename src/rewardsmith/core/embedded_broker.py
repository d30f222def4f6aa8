"""Kombu's SQLAlchemy transport on one SQLite file, tuned to answer quickly and idle cheaply."""

import json
from queue import Empty
from typing import Any

from kombu.transport import sqlalchemy as stock
from sqlalchemy import URL, Engine, create_engine

_OLDEST = (
    "SELECT min(m.id) FROM kombu_message m JOIN kombu_queue q ON q.id = m.queue_id WHERE q.name = ?"
)
_TAKE = f"DELETE FROM kombu_message WHERE id = ({_OLDEST}) RETURNING payload"


class Channel(stock.Channel):  # type: ignore[misc]
    def _open(self) -> tuple[Engine, Any]:
        # Kombu caches engines by host name.
        client = self.connection.client
        client.hostname = client.transport_options["path"]
        return super()._open()  # type: ignore[no-any-return]

    def _engine_from_config(self) -> Engine:
        url = URL.create("sqlite", database=self.connection.client.hostname)
        engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
        with engine.begin() as connection:
            # Under the write lock, two processes cannot both find the tables missing.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            stock.metadata.create_all(connection)
        return engine

    def _new_queue(self, queue: str, **_: Any) -> None:
        with self._open()[0].begin() as connection:
            if not connection.exec_driver_sql(
                "SELECT 1 FROM kombu_queue WHERE name = ?", (queue,)
            ).scalar():
                connection.exec_driver_sql(
                    "INSERT OR IGNORE INTO kombu_queue (name) VALUES (?)", (queue,)
                )

    def _get(self, queue: str) -> Any:
        """Unlike the stock poll, take no write lock on an empty queue and keep no used rows."""
        with self._open()[0].begin() as connection:
            waiting = connection.exec_driver_sql(_OLDEST, (queue,)).scalar()
            payload = waiting and connection.exec_driver_sql(_TAKE, (queue,)).scalar()
        if not payload:
            raise Empty
        return json.loads(payload)

    def close(self) -> None:
        super().close()
        if self._session is not None:
            self._session.close()


class Transport(stock.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = 0.05
