"""Every operator alone, against ONNX Runtime."""
