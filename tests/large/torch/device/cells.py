"""Runs cells in a real ipykernel, as a notebook does.

It reads a JSON list of the cells' sources, and prints a list of each one's outputs, as pairs of a
message's type and its text.
"""

import json
import sys

from jupyter_client.manager import KernelManager


def outputs_of(client, source):
    outputs = []

    def keep(message):
        content = message["content"]
        text = (
            content.get("text")
            or content.get("evalue")
            or content.get("data", {}).get("text/plain")
        )
        if text:
            outputs.append((message["msg_type"], text))

    client.execute_interactive(source, output_hook=keep, stop_on_error=False, timeout=300)
    return outputs


manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
try:
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=300)
    print(json.dumps([outputs_of(client, source) for source in json.load(sys.stdin)]))
finally:
    manager.shutdown_kernel(now=True)
