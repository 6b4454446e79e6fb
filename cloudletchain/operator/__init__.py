"""What the operator does: it holds the root and the key that membership changes need."""
