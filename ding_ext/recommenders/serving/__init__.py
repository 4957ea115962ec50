"""Answering with a trained recommender: from raw values to item ids, in Python and as an ONNX file."""
