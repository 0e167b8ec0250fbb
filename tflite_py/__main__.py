import sys

from tflite_py.cli.main import main

sys.exit(main())
