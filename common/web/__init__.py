"""What every daemon serves over HTTP: its health, its metrics, and a page if it has one."""
