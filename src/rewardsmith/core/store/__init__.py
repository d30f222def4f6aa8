"""The database, which owns all state, and the artifact store beside it."""
