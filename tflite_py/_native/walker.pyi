from typing import Any

from tflite_py.format.source import Source

def walk(source: Source, root: str) -> dict[str, Any]: ...
