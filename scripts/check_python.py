"""Exits with one line unless this Python can install the versions in constraints.txt.

Any Python must be able to run this far, so there are no annotations and no f-strings.
"""

import platform
import sys
import sysconfig

OLDEST, NEWEST = (3, 11), (3, 14)
# The pinned networkx excludes this release.
EXCLUDED = (3, 14, 1)
PYTHONS = "Python 3.11 to 3.14 (but not 3.14.1)"
PLATFORMS = (
    "64-bit Linux with glibc 2.28 or later (on Windows, use WSL), and macOS 14 or later with a "
    "Python for Apple silicon"
)


def _numbers(version):
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def _has_torch():
    """Whether the pinned torch is built for this system."""
    if sys.maxsize < 2**32:
        return False
    if platform.system() == "Darwin":
        return platform.machine() == "arm64" and _numbers(platform.mac_ver()[0]) >= (14,)
    library, version = platform.libc_ver()
    return (
        platform.system() == "Linux"
        and platform.machine() in ("x86_64", "aarch64")
        and library == "glibc"
        and _numbers(version) >= (2, 28)
    )


def objection():
    """Why this Python will not do, and the remedy; or None."""
    version = tuple(sys.version_info[:3])
    kind = platform.python_implementation()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        kind = "free-threaded Python"
    if kind != "CPython" or not OLDEST <= version[:2] <= NEWEST or version == EXCLUDED:
        found = kind.replace("CPython", "Python") + " " + ".".join(map(str, version))
        remedy = "name one, as in: make book PYTHON=python3.12"
        return sys.executable + " is " + found + ". The book needs " + PYTHONS + "; " + remedy
    if not _has_torch():
        found = platform.platform()
        return "The pinned torch is not built for " + found + ". It runs on " + PLATFORMS + "."
    return None


if __name__ == "__main__":
    reason = objection()
    sys.exit(reason and "nodegen: " + reason)
