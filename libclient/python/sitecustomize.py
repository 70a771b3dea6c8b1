"""Traces every call if TRACED_PYTHON is 1. Any Python may find this file, so it keeps to syntax that all accept."""

import os
import sys


def _trace_calls():
    # type: () -> None
    try:
        import traced
    except ImportError as error:
        sys.stderr.write("traced: not tracing this process: %s\n" % error)
    else:
        traced.trace_calls(True)


def _step_aside():
    # type: () -> None
    """Runs the sitecustomize that this one hides, and leaves sys.path as it would be without this folder."""
    folder = os.path.dirname(os.path.abspath(__file__))
    others = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    path, sys.path[:] = sys.path[:], others
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        if not _WANTED:
            sys.path[:] = path


_WANTED = os.environ.get("TRACED_PYTHON") == "1"
if _WANTED:
    _trace_calls()
_step_aside()
