"""`demo`, as people see it: in the terminal, as a report, and behind the two pages."""
