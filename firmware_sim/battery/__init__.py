"""Off the car: generated cells, and the training and evaluation of the battery models."""
