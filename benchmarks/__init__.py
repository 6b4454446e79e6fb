"""Benchmarks. They check every result that they time, and never the time itself."""
