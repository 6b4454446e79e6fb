"""The parts of `common.files.battery_logs`, which imports each only when a file needs it."""
