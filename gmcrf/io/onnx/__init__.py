"""The chain decoder as an ONNX graph. Nothing here needs torch."""
