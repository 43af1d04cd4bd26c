"""Waits for a program and its connections, and starts commands. Tracing does not load this."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from nvtxauto._base.system.supervising.windows import *
else:
    from nvtxauto._base.system.supervising.linux import *
