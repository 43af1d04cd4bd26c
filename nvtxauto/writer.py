"""Says that `nvtx.writer` has no counterpart here."""

raise ImportError(
    "nvtxauto has no writer: it annotates running code, and does not write events that were "
    "collected earlier. Use `import nvtx.writer`, which works in the same process."
)
