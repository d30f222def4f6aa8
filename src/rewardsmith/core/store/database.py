"""Opening the store, with its schema brought up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.artifacts import Artifacts

MIGRATIONS = Path(__file__).parent / "migrations"
_MIGRATION_LOCK = 7_239_113


class Store:
    """The database and the artifacts. Rows stay readable after their session has closed."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = _connect(settings)
        self._writer = self.engine.execution_options(writes=True)

    @cached_property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.settings.artifacts_url or str(self.settings.home / "artifacts"))

    def read(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction. Keep it short: on SQLite it excludes every other writer."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def is_current(self) -> bool:
        """Whether the database has this version's schema. It spares importing Alembic."""
        return self._revision() == _newest_revision()

    def migrate(self) -> None:
        try:
            revision = self._revision()
        except OperationalError as error:
            cause = str(error.orig).partition("\n")[0]
            raise RewardsmithError(f"cannot open the database: {cause}") from None
        if revision > _newest_revision():
            raise RewardsmithError("the database belongs to a newer Rewardsmith; upgrade this one")
        if revision < _newest_revision():
            self._upgrade()

    def _revision(self) -> str:
        with self.engine.connect() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return ""
            return connection.scalar(text("SELECT version_num FROM alembic_version")) or ""

    def _upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self._writer.connect() as connection:
            connection.detach()  # its settings must not return to the pool
            if connection.dialect.name == "sqlite":
                # SQLite alters a table by copying and dropping it, and the drop would cascade.
                connection.connection.execute("PRAGMA foreign_keys=OFF")
            with connection.begin():
                if connection.dialect.name == "postgresql":
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
                command.upgrade(config, "head")


def _newest_revision() -> str:
    """Revisions are numbered, and each file's name starts with its number."""
    return max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.home / "rewardsmith.db"))
    # The parser's own messages can quote a password.
    with suppress(ArgumentError, ValueError):
        url = make_url(settings.database_url.get_secret_value().strip())
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise InputError(
        "REWARDSMITH_DATABASE_URL: write postgresql://user:password@host/name, "
        "or sqlite:/// and a file's path"
    )


def _connect(settings: Settings) -> Engine:
    url = _url(settings)
    if url.get_backend_name() == "postgresql":
        return create_engine(url, pool_pre_ping=True, hide_parameters=True)

    engine = create_engine(
        url,
        connect_args={"timeout": 60, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA foreign_keys=ON")
        # When processes open a new file together, SQLite refuses all but one without waiting.
        # The mode is kept in the file, so that one is enough.
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")

    @event.listens_for(engine, "begin")
    def begin(connection: Any) -> None:
        # A transaction that reads first cannot wait for the write lock later, so take it now.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine
