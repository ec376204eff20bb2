"""The engines that run a local model: OpenVINO in 8 bits on a CPU, and transformers in every other case."""

import sys

# Importing OpenVINO reports usage to Intel, unless this package is missing. It then uses a stub of its own.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
