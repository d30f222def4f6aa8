"""The language models that a job can name."""
