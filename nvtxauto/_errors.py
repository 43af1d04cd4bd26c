"""The exceptions of nvtxauto. Each message names the cause and the remedy."""


class Error(Exception):
    """A failure that the user can act on. The command line prints it and exits 2."""

    __module__ = "nvtxauto"


class OptionError(Error, ValueError):
    """An option or argument has a value that cannot be used."""

    __module__ = "nvtxauto"


class TraceError(Error):
    """A trace or spool cannot be read or written, or lacks what was asked of it."""

    __module__ = "nvtxauto"
