"""A station's other inputs: OCPI, pump events and a price file."""
