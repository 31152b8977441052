"""Opens ONNX models with onnxruntime."""

import os
from typing import Any

# Before this version, AveragePool with `count_include_pad` divides a last, partial window by its
# full size, which spoils the speaker embedding of a short piece. The networks here pad nothing
# there, so turning that attribute off gives the right result. Intel Macs have no later version.
_SOUND_POOLING = (1, 29)
_PADDING_COUNTS = b"\x0a\x11count_include_pad\x18"  # in Protobuf, up to its value


def import_onnxruntime() -> Any:
    """Returns the module with its telemetry off."""
    # Official builds send telemetry to Microsoft on import, before a call could turn it off.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: bytes) -> Any:
    """Returns a session that runs in its caller's thread. Several threads may call it at once."""
    onnxruntime = import_onnxruntime()
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _SOUND_POOLING:
        model = model.replace(_PADDING_COUNTS + b"\x01", _PADDING_COUNTS + b"\x00")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # it would print what it raises anyway
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
