"""`python -m nvtxauto`."""

import sys

from nvtxauto.cli import main

if __name__ == "__main__":
    sys.exit(main())
