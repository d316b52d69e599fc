"""Calls the driver from every shape of Python stack, and prints what `traceback` sees at each call.

ctypes lets go of the GIL for the call. Each call allocates a size of its own, which identifies it.
"""

import asyncio
import itertools
import json
import threading
import traceback

import driver

sizes = itertools.count(1000)
seen = {}


def call():
    size = next(sizes)
    frames, _ = traceback.extract_stack(), driver.allocate(size)
    seen[size] = [(frame.name, frame.filename, frame.lineno) for frame in reversed(frames)]


class Constructed:
    def __init__(self):
        call()

    @property
    def größe_长度(self):
        call()


def generate():
    yield call()
    yield from map(lambda _: call(), range(2))


async def wait():
    await asyncio.sleep(0)
    call()


def recurse(depth):
    return recurse(depth - 1) if depth else call()


def work():
    driver.start()
    for depth in range(20):
        recurse(depth)


driver.start()
for _ in range(40):  # often enough for the interpreter to specialize it
    _ = Constructed().größe_长度
list(generate())
asyncio.run(wait())
recurse(150)
for number in range(20):  # each takes the address of the one before
    exec(compile("\n" * number + "call()", f"<cell {number}>", "exec"))
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps(seen))
