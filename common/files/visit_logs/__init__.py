"""How a log of visits is read: its layouts, its times and its sources."""
