"""Pure functions that tell one bug from another."""
