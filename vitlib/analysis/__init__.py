"""Statistics and claim verdicts. Nothing here imports torch."""
