"""Times anyDNN beside its peers. Run `python -m bench` in the checkout."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
