"""OCPI 2.2.1: its objects, and what they say of a site, its prices and its visits."""
