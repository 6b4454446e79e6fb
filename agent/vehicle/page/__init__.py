"""The driver's page, and the JSON API behind it."""
