"""The devtrace command of a wheel: becomes the real one, which lies inside this package."""

import os
import signal
import sys
from pathlib import Path


def starting_environment() -> dict[bytes, bytes]:
    """Without the LC_CTYPE that Python adds in the C locale, which a traced program would see."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environb)
    parts = (entry.partition(b"=") for entry in entries)
    return {name: value for name, _, value in parts if name}


def main() -> None:
    package = Path(__file__).resolve().parent
    # Outside a wheel, this package is the tree's lib/devtrace/python/devtrace.
    prefix = package / "prefix" if (package / "prefix").is_dir() else package / "../../../.."
    command = os.path.normpath(prefix / "bin/devtrace")
    # Python ignores these two, and a traced program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command, [command, *sys.argv[1:]], starting_environment())
    except OSError as error:
        print(f"devtrace: cannot run {command}: {error.strerror}", file=sys.stderr)
        sys.exit(125)


if __name__ == "__main__":
    main()
