"""The replay that judges the recommender, and the paper's experiments."""
