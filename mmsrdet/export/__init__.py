"""Writing a run for other runtimes: ONNX, int8 and plain MMDetection."""
