"""A trained policy outside its run: as an ONNX file."""
