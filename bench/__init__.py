"""Measures Ingot against other engines. bench/run is the command; see docs/benchmarks.md."""

import os
import sys

# Importing OpenVINO or NNCF reports to its maker, unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
