"""Training and testing the remaining-life model."""
