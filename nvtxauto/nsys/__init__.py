"""Works with Nsight Systems.

`range` and `profile` are public: both are `nvtxauto.region`. The submodules are private.
"""

from nvtxauto._regions import region as profile
from nvtxauto._regions import region as range

__all__ = ["profile", "range"]
