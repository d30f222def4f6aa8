"""The REST API, the dashboard and the export bundle. This process never imports torch."""
