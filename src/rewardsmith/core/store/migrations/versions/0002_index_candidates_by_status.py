"""Index candidates by status."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    with op.batch_alter_table("candidates") as batch:
        batch.create_index("ix_candidates_status_job_id", ["status", "job_id"])
