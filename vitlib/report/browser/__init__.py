"""The run browser: one script and one payload, in the book, in Jupyter or from a local server."""
