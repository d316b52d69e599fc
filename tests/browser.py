"""Debian's headless Chromium on local files, driven through its DevTools pipe."""

import base64
import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

OPTIONS = [
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-lcd-text",
] + (["--no-sandbox"] if os.getuid() == 0 else [])  # Chromium's sandbox does not start as root

KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36}
KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Tab:
    def __init__(self, process):
        self.process, self.unread, self.serial, self.session = process, b"", 0, {}
        self.events = []
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.ask(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium is silent"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def ask(self, method, **parameters):
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.serial:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, scheme="light", width=1280, height=900, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.ask("Emulation.setDeviceMetricsOverride", **size)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.ask("Emulation.setEmulatedMedia", features=[preference])
        self.events = []
        self.ask("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    @property
    def problems(self):
        """Exceptions, the browser's own complaints and alert boxes, since the page was opened."""
        return self.seen(
            "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"
        )

    def value(self, expression):
        """What it gives after the tasks that are now queued, such as a disclosure's toggle."""
        later = f"new Promise((go) => setTimeout(go)).then(() => {expression})"
        answer = self.ask(
            "Runtime.evaluate", expression=later, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """The text of each matching element that is being shown."""
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter((node) => node.checkVisibility()).map((node) => node.textContent)"
        )

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def click(self, selector, holding=""):
        """Presses the mouse on the first matching element that has that text."""
        x, y = self.value(
            f"{{ const node = [...document.querySelectorAll({json.dumps(selector)})]"
            f".find((node) => node.textContent.includes({json.dumps(holding)}));"
            "node.scrollIntoView({block: 'center', inline: 'center'});"
            "const box = node.getBoundingClientRect();"
            "return [box.x + box.width / 2, box.y + box.height / 2]; }"
        )
        for step in ("mouseMoved", "mousePressed", "mouseReleased"):
            self.ask("Input.dispatchMouseEvent", type=step, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            code = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            typed = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.ask("Input.dispatchKeyEvent", type="keyDown", text=typed, **code)
            self.ask("Input.dispatchKeyEvent", type="keyUp", **code)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def chromium(folder):
    # Chromium reads its orders from descriptor 3 and answers on 4.
    script = 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    with subprocess.Popen(
        ["sh", "-c", script, "sh", *OPTIONS, f"--user-data-dir={folder}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            tab = Tab(process)
            yield tab
            tab.session = {}
            tab.ask("Browser.close")
            process.wait(60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
