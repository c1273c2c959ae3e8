"""What a run is (task, arm, recipe and seed), and the store that keeps its record."""
