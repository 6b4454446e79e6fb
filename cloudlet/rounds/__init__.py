"""A cloudlet's side of a round."""
