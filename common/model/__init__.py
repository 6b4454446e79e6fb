"""The station model: its schema, encrypted layout, privacy terms and solvers."""
