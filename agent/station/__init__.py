"""The station agent: publishes offers and receipts."""
