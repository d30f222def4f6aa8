"""The web interface, and the report that goes into an export."""
