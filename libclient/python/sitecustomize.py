"""Traces every call if TRACED_PYTHON is 1. Any Python may find this file, so it keeps to syntax that all accept."""

import os
import sys


def _run_hidden_file(keep_folder):
    # type: (bool) -> None
    """Runs the sitecustomize that this one hides."""
    folder = os.path.dirname(os.path.abspath(__file__))
    position = [os.path.abspath(entry) for entry in sys.path].index(folder)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        if keep_folder:
            sys.path.insert(position, folder)


def _start():
    # type: () -> None
    """A traced program sees the sys.path that it would have had; the package is imported by then."""
    try:
        import traced
    except ImportError as error:
        sys.stderr.write("traced: not tracing this process: %s\n" % error)
        return _run_hidden_file(keep_folder=False)
    try:
        _run_hidden_file(keep_folder=False)
    finally:
        traced.trace_calls(True)


if os.environ.get("TRACED_PYTHON") == "1":
    _start()
else:
    _run_hidden_file(keep_folder=True)
