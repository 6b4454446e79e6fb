"""Simulated towns and parties, run against the real agents and cloudlets."""
