"""Tells meson what it needs to know of the interpreter that runs this, as lines of KEY=VALUE.

meson's own python module needs distutils, which 3.12 dropped, and under /usr/local picks a site folder that Debian's
Python does not search.
"""

import os
import site
import sys
import sysconfig


def site_folder(prefix: str) -> str:
    searched = [path for path in site.getsitepackages([prefix])
                if path in site.getsitepackages() and path.startswith(os.path.join(prefix, "lib"))]
    return searched[0] if searched else sysconfig.get_path("platlib", "posix_prefix", {"platbase": prefix})


def main(prefix: str, bin_folder: str, package: str) -> None:
    include = sysconfig.get_path("include")
    if (sys.version_info < (3, 11) or sys.implementation.name != "cpython"
            or sysconfig.get_config_var("Py_GIL_DISABLED") or not os.path.exists(os.path.join(include, "Python.h"))):
        sys.exit(1)
    print("PYTHON_VERSION=" + sysconfig.get_python_version())
    print("INCLUDE=" + include)
    print("SUFFIX=" + sysconfig.get_config_var("EXT_SUFFIX").lstrip("."))
    print("SITE=" + site_folder(prefix))
    print("PACKAGE_FROM_SITE=" + os.path.relpath(package, site_folder(prefix)))
    print("BIN_FROM_PACKAGE=" + os.path.relpath(bin_folder, package))


if __name__ == "__main__":
    main(*sys.argv[1:])
