"""The built-in data sets. Each module describes one, as its ``SOURCE``."""
