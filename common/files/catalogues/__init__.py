"""What station files hold: their layouts, and a reader for each shape of record."""
