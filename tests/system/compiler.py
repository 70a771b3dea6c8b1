"""Builds C and C++ programs against the library in the build folder, for tests and benchmarks."""

import functools
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACED_BUILD_DIR", ROOT / "build")).resolve()
TRACEDCTL = BUILD / "ctl" / "tracedctl"
LIBRARY = BUILD / "libclient"
LINK_FLAGS = {
    "shared": [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltraced"],
    "static": [str(LIBRARY / "libtraced.a")],
    "optional": ["-DTRACED_OPTIONAL"],
    "disabled": ["-DTRACED_DISABLE"],
    "none": [],
}


@functools.cache
def build_option(name):
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    return next(option["value"] for option in options if option["name"] == name)


def sanitizers():
    """The -fsanitize list of the build folder, or None."""
    value = build_option("b_sanitize")
    value = ",".join(value) if isinstance(value, list) else value
    return None if value in ("", "none") else value


def compile_program(source, output, *flags, link=None, compiler=None):
    """By default it links the shared library; in a sanitized build the static one, which has the checks."""
    link = link or ("static" if sanitizers() else "shared")
    compiler = compiler or ("c++" if Path(source).suffix == ".cc" else "cc")
    sanitize = [f"-fsanitize={sanitizers()}"] if sanitizers() else []
    subprocess.run([compiler, "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread", *sanitize,
                    f"-I{LIBRARY / 'include'}", f"-I{ROOT}", source, "-o", output, *flags, *LINK_FLAGS[link]],
                   check=True)
    return Path(output)
