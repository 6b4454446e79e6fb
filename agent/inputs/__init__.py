"""How local events reach an agent."""
