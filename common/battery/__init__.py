"""The battery models, as agents and cloudlets run them: numpy and ONNX, never torch."""
