"""The only part of the engine that knows onnxruntime."""
