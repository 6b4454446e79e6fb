"""Tries the audit gate, and what gets past it: the drill, and the report of what would leak."""
