"""A model on one of ONNX Runtime's providers."""

import os
from functools import cache

import numpy as np
import onnxruntime

from .builder import Array, Builder, Model

DNNL, CPU = "DnnlExecutionProvider", "CPUExecutionProvider"
ERRORS_ONLY = 3


@cache
def _start_quietly() -> None:
    """In Debian's build, the first session complains of each of ONNX's schemas, in a thousand lines."""
    onnxruntime.set_default_logger_severity(ERRORS_ONLY)
    graph = Builder()
    model = graph.finish(graph.op("Relu", graph.input("x", np.zeros(1, np.float32))))
    with open(os.dup(2), "wb") as stderr, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            onnxruntime.InferenceSession(model.proto.SerializeToString(), providers=[CPU])
        finally:
            os.dup2(stderr.fileno(), 2)


class Session:
    def __init__(self, model: Model, provider: str) -> None:
        _start_quietly()
        self._inputs = model.inputs
        self._session = onnxruntime.InferenceSession(model.proto.SerializeToString(), providers=[provider])
        # ONNX Runtime carries on with its CPU provider if another does not load, or fails in a run.
        self._session.disable_fallback()
        if provider not in self._session.get_providers():
            raise RuntimeError(f"{provider} did not load: start this under `anydnn run`")

    def run(self) -> list[Array]:
        return list(self._session.run(None, self._inputs))
