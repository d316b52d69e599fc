"""Writes symbols.def and errors.def from the answers of NVIDIA's driver, which needs no GPU.

usage: make_tables.py PATH_TO_LIBCUDA
"""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

PER_THREAD_FLAG = 2
LAST_ERROR = 999
SUFFIXES = re.compile(r"(_v\d+)?(_pt(ds|sz))?$")


def exported_names(path: str) -> list[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    return sorted(re.findall(r" (cu[A-Z]\w*)$", listing, re.MULTILINE))


def symbol_rows(driver: ctypes.CDLL, names: list[str]) -> list[str]:
    newest, found = ctypes.c_int(), ctypes.c_void_p()
    driver.cuDriverGetVersion(ctypes.byref(newest))
    name_at = {ctypes.cast(driver[name], ctypes.c_void_p).value: name for name in names}
    since: dict[str, int] = {}
    for base in {SUFFIXES.sub("", name, count=1) for name in names}:
        for version in range(1000, newest.value + 1, 10):
            for flags in (0, PER_THREAD_FLAG):
                driver.cuGetProcAddress_v2(
                    base.encode(), ctypes.byref(found), version, ctypes.c_uint64(flags), None
                )
                if found.value:
                    since.setdefault(name_at[found.value], version)
    return [f"SYMBOL({name}, {since.get(name, 0)})" for name in names]


def error_rows(driver: ctypes.CDLL) -> list[str]:
    rows, name, text = [], ctypes.c_char_p(), ctypes.c_char_p()
    for code in range(LAST_ERROR + 1):
        driver.cuGetErrorName(code, ctypes.byref(name))
        driver.cuGetErrorString(code, ctypes.byref(text))
        if name.value and text.value:
            rows.append(f'{{{code}, "{name.value.decode()}", "{text.value.decode()}"}},')
    return rows


def write(name: str, legend: str, rows: list[str]) -> None:
    heading = f"// Written by make_tables.py. {legend}"
    Path(__file__).with_name(name).write_text("\n".join([heading, *rows, ""]))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    driver = ctypes.CDLL(sys.argv[1])
    write(
        "symbols.def",
        "Each export, and the first version for which\n// cuGetProcAddress gives it (0: never).",
        symbol_rows(driver, exported_names(sys.argv[1])),
    )
    write("errors.def", "Each result's code, name and text.", error_rows(driver))


if __name__ == "__main__":
    main()
