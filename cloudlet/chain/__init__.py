"""The chain: its rules, its storage, and agreement on each next block."""
