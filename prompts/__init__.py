"""Language models, and the styles in which they are asked for rewards."""
