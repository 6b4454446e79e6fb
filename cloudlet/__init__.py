"""What runs on an edge server."""
