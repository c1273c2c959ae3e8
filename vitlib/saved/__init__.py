"""A trained classifier as a file that others can open: safetensors, or ONNX."""
