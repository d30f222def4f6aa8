"""Alembic's entry point. `Store.migrate` supplies the connection."""

from alembic import context

from rewardsmith.core.store.tables import Table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
