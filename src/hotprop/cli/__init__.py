"""The command line. Arguments go in, words come out, and the library does the rest."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from hotprop.cli.arguments import build_parser
from hotprop.errors import HotpropError, HotpropWarning

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # the last two as a shell reports SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. What the user can put right is shown without a traceback."""
    if argv is None:
        _start_quickly()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = build_parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
        from hotprop.cli import commands  # only now, since --help has exited by here

        with warnings.catch_warnings():
            warnings.simplefilter("default", HotpropWarning)
            warnings.showwarning = lambda message, *details: _say(f"Warning: {message}")
            arguments = vars(args)
            getattr(commands, arguments.pop("command"))(**arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except MemoryError:
        _say("Error: Out of memory. Train a large table with --stream, or use fewer rows or smaller images.")
        return FAILED
    except OSError as error:
        reason = f"{error.strerror}." if error.strerror else error
        _say(f"Error: {error.filename}: {reason}" if error.filename else f"Error: {reason}")
        return FAILED
    except (HotpropError, ImportError) as error:
        _say(f"Error: {error}")
        return FAILED
    return 0


def _say(text: str) -> None:
    from hotprop.cli.console import say

    say(text)


def _start_quickly() -> None:
    """For a process that is ours alone."""
    gc.set_threshold(200_000)  # collecting what imports create would take a fifth of a short run
    atexit.register(gc.freeze)
    # OpenBLAS's idle threads would spin for a tenth of a second as NumPy loads. This is 2^20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    sys.meta_path.insert(0, _WithoutPandas())


class _WithoutPandas:
    """Arrow would import pandas wherever it is installed, which takes longer than a short run."""

    def find_spec(self, name: str, *details: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would complain of the pipe again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
