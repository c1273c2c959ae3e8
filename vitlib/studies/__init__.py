"""From notebook parameters to lists of runs."""
