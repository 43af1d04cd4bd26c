"""The enumerations of the `nvtx` package. Their numbers are those of NVTX's C headers."""

from enum import Enum


class CounterNoValueReason(Enum):
    """What `Counter.sample_no_value` says of a counter."""

    ZERO = 0
    UNCHANGED = 1
    UNAVAILABLE = 2


class CounterValueType(Enum):
    """Whether a sample is a value, or a change since the last or the first sample."""

    ABSOLUTE = 0x10
    DELTA = 0x20
    DELTA_SINCE_START = 0x30


class CounterInterpolation(Enum):
    """What a viewer draws between two samples."""

    POINT = 0x100
    SINCE_LAST = 0x200
    UNTIL_NEXT = 0x300
    LINEAR = 0x400


class TimestampType(Enum):
    """The clock that a batch's timestamps come from."""

    NONE = 0
    TOOL_PROVIDED = 1
    CPU_TSC = 10
    CPU_TSC_NONVIRTUALIZED = 11
    CPU_CLOCK_GETTIME_REALTIME = 12
    CPU_CLOCK_GETTIME_REALTIME_COARSE = 13
    CPU_CLOCK_GETTIME_MONOTONIC = 14
    CPU_CLOCK_GETTIME_MONOTONIC_RAW = 15
    CPU_CLOCK_GETTIME_MONOTONIC_COARSE = 16
    CPU_CLOCK_GETTIME_BOOTTIME = 17
    CPU_CLOCK_GETTIME_PROCESS_CPUTIME_ID = 18
    CPU_CLOCK_GETTIME_THREAD_CPUTIME_ID = 19
    WIN_QPC = 30
    WIN_GSTAFT = 31
    WIN_GSTAFTP = 32
    C_TIME = 40
    C_CLOCK = 41
    C_TIMESPEC_GET = 42
    CPP_STEADY_CLOCK = 50
    CPP_HIGH_RESOLUTION_CLOCK = 51
    CPP_SYSTEM_CLOCK = 52
    CPP_UTC_CLOCK = 53
    CPP_TAI_CLOCK = 54
    CPP_GPS_CLOCK = 55
    CPP_FILE_CLOCK = 56
    GPU_GLOBALTIMER = 80


class EntryKind(Enum):
    """The role of a field, for `numpy_dtype`."""

    RANGE_BEGIN = 0x1800
    RANGE_END = 0x2800
    MARK = 0x3800
    MESSAGE = 0x400
    COUNTER_TIMESTAMP = 0x800


class PayloadEntryType(Enum):
    """What an integer field stands for, for `numpy_dtype`."""

    RANGE_ID = 67
    CATEGORY = 68
    COLOR_ARGB = 69
    SCOPE_ID = 70
    REGISTERED_STRING = 80


class PredefinedScope(Enum):
    """The part of the machine or the program that a counter describes."""

    NONE = 0
    ROOT = 1
    CURRENT_HW_MACHINE = 2
    CURRENT_HW_SOCKET = 3
    CURRENT_HW_CPU_PHYSICAL = 4
    CURRENT_HW_CPU_LOGICAL = 5
    CURRENT_HW_INNERMOST = 15
    CURRENT_HYPERVISOR = 16
    CURRENT_VM = 17
    CURRENT_KERNEL = 18
    CURRENT_CONTAINER = 19
    CURRENT_OS = 20
    CURRENT_SW_PROCESS = 21
    CURRENT_SW_THREAD = 22
    CURRENT_SW_INNERMOST = 31


class EventKind(Enum):
    """A kind of event. Only `nvtx.writer` takes one."""

    MARK = 32
    RANGE_PUSHPOP = 16
    RANGE_STARTEND = 24
    RANGE_PUSH = 40
    RANGE_POP = 48
    RANGE_START = 56
    RANGE_END = 64


class BatchOrdering(Enum):
    """How a batch is sorted by time. Only `nvtx.writer` takes one."""

    SORTED = 0
    PARTIALLY_SORTED = 2
    SORTED_PER_SCOPE = 4
    UNSORTED = 6
