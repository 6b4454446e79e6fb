"""The operator's page: a read-only view of the federation, as one cloudlet sees it."""
