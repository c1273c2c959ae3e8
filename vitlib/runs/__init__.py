"""Run specs, the run store, and execution here or on Slurm."""
