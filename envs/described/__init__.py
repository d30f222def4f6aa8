"""The one Genesis implementation behind every YAML description."""
