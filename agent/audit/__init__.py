"""The gate that everything learned from private data passes before it leaves."""
