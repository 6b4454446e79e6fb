"""A committee member's side of a round."""
