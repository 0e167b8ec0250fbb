"""Times tflite-py beside LiteRT with XNNPACK, and prints Markdown tables. Run it while nothing else runs.

The two take short turns in one process, so that both meet the same noise, and a speed-up is the
median of the turns' ratios. A call is set_tensor, invoke and get_tensor unless a row says otherwise.
"""

import argparse
from pathlib import Path

from benchmarks import interfaces, models, operators


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each row")
    parts = parser.add_subparsers(required=True)

    whole = parts.add_parser("models", help="whole models")
    whole.add_argument("paths", nargs="+", type=Path, help="models, or folders whose index.json gives each a suite")
    whole.add_argument("--threads", type=int, default=1)
    whole.add_argument("--chart", type=Path, help="draw the speed-ups in this file")
    whole.set_defaults(run=models.run)

    alone = parts.add_parser("operators", help="each operator alone, small and large")
    alone.add_argument("-k", "--match", default="", help="a regular expression for their names")
    alone.set_defaults(run=operators.run)

    calls = parts.add_parser("interfaces", help="each way of calling a model, and of copying its state")
    calls.add_argument("paths", nargs="+", type=Path, help="streaming models")
    calls.set_defaults(run=interfaces.run)

    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
