"""Opens an ONNX graph on the best provider that this machine has."""

import os
from pathlib import Path

# Read once, as the library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

SHIPPED = Path(__file__).with_name("shipped")
WEIGHTS_FILE = "health.weights"
MAX_FILE_BYTES = 16 * 2**20
# In order of preference. Naming them keeps out the provider that calls a remote service.
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


class LoadError(ValueError):
    """The graph is damaged, or does not fit its weights."""


def open_session(graph: bytes, weights: bytes | None = None) -> onnxruntime.InferenceSession:
    """`weights` stands for the graph's external data file, which must be named WEIGHTS_FILE."""
    options = onnxruntime.SessionOptions()
    # These graphs are too small to share out, and idle threads spin.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if weights is not None:
        options.add_external_initializers_from_files_in_memory(
            [WEIGHTS_FILE], [weights], [len(weights)]
        )
    present = [each for each in PROVIDERS if each in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(graph, options, providers=present)
    # The library's errors have no base of their own.
    except Exception as error:
        raise LoadError(str(error)) from None
