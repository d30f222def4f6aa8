"""A database stored at the first revision reaches the newest with its rows."""

import json
import shutil
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, event, select, text

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.store import candidates, database
from rewardsmith.core.store.tables import Table

# The rows of a real job, as the first revision held them. Never regenerate this file.
ROWS = json.loads((Path(__file__).parent / "first_revision.json").read_text("utf-8"))

REBUILD_JOBS = """
from alembic import op
revision, down_revision = "9999", {newest!r}

def upgrade():
    with op.batch_alter_table("jobs") as batch:
        batch.alter_column("task", nullable=True)
"""


@pytest.fixture
def old_store(empty_store):
    with empty_store.engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(database.MIGRATIONS))
        command.upgrade(config, "0001")
        first = MetaData()
        first.reflect(connection)
        for table in first.sorted_tables:
            if table.name in ROWS:
                connection.execute(table.insert(), ROWS[table.name])
    return empty_store


def assert_nothing_lost(store):
    with store.engine.connect() as connection:
        for name, stored in ROWS.items():
            table = Table.metadata.tables[name]
            rows = {row["id"]: row for row in connection.execute(select(table)).mappings()}
            assert [{column: rows[row["id"]][column] for column in row} for row in stored] == stored


def differences_from_the_code(store):
    with store.engine.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection), Table.metadata)


def test_the_first_revision_migrates_to_the_schema_of_the_code(old_store):
    assert not old_store.is_current()
    added = [
        change[1].name for change in differences_from_the_code(old_store) if "add_index" in change
    ]
    assert "ix_candidates_status_job_id" in added
    old_store.migrate()
    assert old_store.is_current()
    assert_nothing_lost(old_store)
    assert differences_from_the_code(old_store) == []


@pytest.mark.parametrize("empty_store", ["embedded"], indirect=True)
def test_the_status_index_serves_counts_and_does_not_mislead_a_query_for_one_job(old_store):
    old_store.migrate()
    sent = []
    with old_store.read() as session:
        connection = session.connection()
        event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2:4]))

        def plan(statement, values=()):
            return str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all())

        assert "COVERING INDEX" in plan("SELECT status, count(*) FROM candidates GROUP BY status")
        candidates.leader(session, "any")
        assert "job_id=?" in plan(*sent[-1])


def test_altering_the_jobs_table_does_not_cascade(old_store, tmp_path, monkeypatch):
    folder = shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")
    script = REBUILD_JOBS.format(newest=database._newest_revision())
    (folder / "versions" / "9999_rebuild_jobs.py").write_text(script)
    monkeypatch.setattr(database, "MIGRATIONS", folder)
    assert not old_store.is_current()
    old_store.migrate()
    assert old_store.is_current()
    assert_nothing_lost(old_store)


def test_a_newer_database_is_refused(store):
    with store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RewardsmithError, match="newer Rewardsmith"):
        store.migrate()
