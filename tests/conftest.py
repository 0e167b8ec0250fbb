import os

from hypothesis import HealthCheck, settings

import tflite_py

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFLITE_PY_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header():
    return f"tflite-py on {tflite_py.isa()}"
