"""The data that crosses a boundary: files, the API, the database and the child processes."""
