"""What agents and cloudlets both need."""
