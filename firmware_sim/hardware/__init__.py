"""Simulated hardware, speaking the real protocols."""
