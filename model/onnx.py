"""Opens ONNX models with onnxruntime, which only the `silero` and `speakers` extras install."""

import os
from typing import Any


def import_onnxruntime() -> Any:
    """Returns the module with its telemetry off. Raises ImportError if it is not installed."""
    # Official builds send telemetry to Microsoft on import, before a call could turn it off.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: bytes) -> Any:
    """Returns a session that runs in its caller's thread. Several threads may call it at once."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # it would print what it raises anyway
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
