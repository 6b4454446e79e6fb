"""A vehicle's inputs: its CAN bus and its GPS."""
