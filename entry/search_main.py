"""The same as `ding-ext search`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from ding_ext.cli import main

if __name__ == "__main__":
    sys.exit(main(["search", *sys.argv[1:]]))
