"""Text, pictures, SQL and ONNX, written against the fitted model."""
