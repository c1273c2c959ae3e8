"""Data set readers, image decoding, splits and stand-ins. Nothing here imports torch."""
