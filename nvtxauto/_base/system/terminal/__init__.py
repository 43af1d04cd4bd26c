"""What our own commands need to know of the terminal and the shell. Tracing does not load this."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from nvtxauto._base.system.terminal.windows import *
else:
    from nvtxauto._base.system.terminal.linux import *
