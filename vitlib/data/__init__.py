"""Data sets: readers, image decoding and stand-ins. Only `tensors` imports torch."""
