"""Check, compare, predict and export, for a user's own images."""
