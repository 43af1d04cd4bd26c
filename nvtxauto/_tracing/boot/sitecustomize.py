"""Joins the nvtxauto run that started this interpreter, after the user's own `sitecustomize`.

Any Python may load this file, even Python 2, so it keeps to the syntax that all of them read.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_THIS = sys.modules.pop("sitecustomize")
sys.path[:] = [_entry for _entry in sys.path if _entry != _HERE]
sys.path_importer_cache.pop(_HERE, None)

try:
    # Where the user has none, this ImportError tells `site` so, as it would have without us.
    __import__("sitecustomize")
finally:
    # The variable starts with the launcher's version. Others may not understand the rest.
    _VERSION, _, _SETTINGS = os.environ.get("NVTXAUTO_RUN", "").partition(":")
    try:
        if sys.version_info < (3, 10) or __import__("nvtxauto").__version__ != _VERSION:
            raise ImportError
        __import__("nvtxauto._tracing.member", fromlist=["join_parent"]).join_parent()
    except Exception:
        # This Python lacks nvtxauto, or a build that it can load. It runs untouched, and leaves
        # its path in the spool for _run/census.py.
        try:
            _RUN = __import__("marshal").loads(bytes(bytearray.fromhex(_SETTINGS)))
            _PATH = (_RUN["spool"] or _RUN["fork_spool"]) + "/unjoined"
            _FILE = os.open(_PATH, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
            try:
                os.write(_FILE, vars(os).get("fsencode", str)(sys.executable))
            finally:
                os.close(_FILE)
        except Exception:
            pass  # Another came first, or the run has ended or has no spool.
