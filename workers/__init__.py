"""The Celery workers and the confined child processes that they own."""
