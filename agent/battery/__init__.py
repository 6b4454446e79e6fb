"""On board: health from each charge, its history, the life that is left, and training."""
