"""Data sets: readers, image decoding, splits and stand-ins. Only `tensors` imports torch."""
