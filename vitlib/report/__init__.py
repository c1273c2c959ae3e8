"""Tables, figures and the run browser. Nothing here imports torch."""
