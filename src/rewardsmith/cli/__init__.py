"""The command line. Every verb is a client of the REST API."""
