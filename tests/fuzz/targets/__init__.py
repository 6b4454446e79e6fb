"""One module for each family of decoders."""
