"""Expands one Tempita template, for the build: expand_template.py TEMPLATE OUTPUT"""

import sys
from pathlib import Path

from Cython import Tempita

if __name__ == "__main__":
    template, output = map(Path, sys.argv[1:])
    output.write_text(Tempita.sub(template.read_text()))  # type: ignore[no-untyped-call]
