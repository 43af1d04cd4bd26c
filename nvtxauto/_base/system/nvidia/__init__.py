"""Nsight Systems and the CUDA driver on this system. Tracing alone does not load this.

nsys would give a program other streams and signals, and change its exit status. So what it starts
is `be_parent`, which takes those from the supervisor and reports to it over a `Link`.
"""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from nvtxauto._base.system.nvidia.windows import *
else:
    from nvtxauto._base.system.nvidia.linux import *
