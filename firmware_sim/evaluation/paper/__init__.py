"""The experiments of the station paper: its scenario, run time, latency and block time."""
