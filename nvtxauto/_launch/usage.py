"""The text of `--help`."""

from __future__ import annotations

OVERVIEW = """\
usage: nvtxauto [run] [OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGS...]
       nvtxauto COMMAND ...

Gives every Python call an NVTX range, and turns the trace into a call tree.

commands:
  run       trace a Python program (the default)
  exec      trace every Python process that a command starts
  tree      print the call tree of one trace or of many ranks
  stats     print the reports of `nsys stats`, without nsys
  export    write a trace as HTML, Perfetto, speedscope, pstats or Parquet
  diff      compare two traces by call path
  recover   make a trace from the spool of a crashed or running program
  doctor    check this installation, nsys and the CUDA driver

examples:
  nvtxauto train.py --lr 3             record, write a trace, print the tree
  nvtxauto --own-code train.py         only your functions and what they call
  nvtxauto --nsys train.py             under Nsight Systems, with GPU time
  nvtxauto exec -- torchrun train.py   every rank, in one trace

`nvtxauto COMMAND --help` lists a command's options; `--version` gives the version."""

_HEADINGS = {
    "run": """\
usage: nvtxauto [run] [OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGS...]

Runs a Python program as `python` would, writes its trace, and prints the top of
the call tree on stderr. SCRIPT may also be a directory, a zip file, or - for
standard input. Everything after it belongs to the program.
""",
    "exec": """\
usage: nvtxauto exec [OPTIONS] -- COMMAND [ARGS...]

Runs any command, such as torchrun, pytest or a shell script, writes one trace of
the Python processes that it starts, and prints the top of the call tree on stderr.
""",
}

_OPTIONS = """
output:
  -o, --output PATH        the trace, or a directory for regions and windows
                           (default: nvtxauto-N.sqlite); %p, %h and %q{VAR} stand
                           for the process id, the host and a variable
  --force                  replace an existing trace
  -q, --quiet              print warnings only

which calls (GLOB is a module, module:qualname or a path; all can be repeated):
  --include GLOB           trace only these functions
  --exclude GLOB           hide these functions; what they call still shows
  --collapse GLOB          keep these functions and drop all beneath them
  --include-category GLOB, --exclude-category GLOB
  --include-domain GLOB, --exclude-domain GLOB
                           filter automatic, manual and other libraries' ranges
  --own-code               your functions and their direct calls into libraries
  --annotate-cfuncs        trace C functions too
  --no-collapse-compiler   trace inside torch.compile's compiler too

names:
  --no-linenos             Model.forward instead of train.py:12(Model.forward)
  --domain NAME[=GLOB]     rename the domain `python`, or give modules their own

bounds:
  --max-depth N            drop calls nested deeper than N
  --min-duration TIME      drop shorter calls, such as 10us
  --budget SHARE           mute hot, short functions to keep overhead within, say, 5%
  --max-size SIZE          stop recording at this size, such as 4GB

when:
  --capture all|manual     record everything (default), or only region() blocks
  --window FUNC:10-12      record only these calls of a function; can be repeated
  --cuda-profiler          regions and windows start and stop the CUDA profiler
  --cuda-sync              wait for the GPU before a region or window ends

processes:
  --no-children            trace the first process only
  --ranks 0,3              trace these ranks only

Nsight Systems:
  --nsys                   start under nsys, export its report and print the tree
  --nsys-arg=ARG           an argument of `nsys profile`; can be repeated
  --delivery auto|live     send hot, short calls in batches (default), or never

general:
  --no-config              ignore [tool.nvtxauto] in pyproject.toml
  -h, --help               show this text
  -V, --version            show the version

Every switch has an opposite, with or without `no-`, to override the configuration.
The exit status is the program's, or 2 if it could not be started."""


def describe(command: str) -> str:
    return _HEADINGS[command] + _OPTIONS
