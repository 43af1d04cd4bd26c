"""`python -m nvtxauto`."""

import os
import sys

from nvtxauto.cli import main

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        # As for the console script: a signal.py or csv.py in the current folder is not for us.
        sys.path[0] = os.path.dirname(sys.executable)
    sys.exit(main())
