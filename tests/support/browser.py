"""Headless Chromium, driven through its DevTools pipe. It can reach loopback only."""

import base64
import contextlib
import json
import subprocess

from support.programs import wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # which containers cannot give it
    "--use-angle=swiftshader",  # WebGL on the processor
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-accelerated-2d-canvas",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "PageUp": 33, "PageDown": 34, "+": 187}
KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class PageLeftError(Exception):
    """The browser went to another page before it answered."""


class Browser:
    def __init__(self, profile, width=1600, height=900):
        # It reads from descriptor 3, and writes to 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 <&- >&2', "sh", *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.unread, self.last_id, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def resize(self, width, height):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def close(self):
        self.process.communicate()  # it ends when its pipe does

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                more = self.process.stdout.read1()
                assert more, "Chromium has ended"
                self.unread += more
            text, _, self.unread = self.unread.partition(b"\0")
            message = json.loads(text)
            if message.get("id") == self.last_id:
                if "navigated or closed" in message.get("error", {}).get("message", ""):
                    raise PageLeftError(method)
                assert "error" not in message, message
                return message["result"]
            self.events.append(message)

    def open(self, url):
        self.call("Page.navigate", url=url)
        self.wait_for(f"location.href == {json.dumps(url)} && document.readyState == 'complete'")

    def evaluate(self, script):
        """The script's value. `$` finds an element."""
        script = f"{{ const $ = (selector) => document.querySelector(selector); {script} }}"
        outcome = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def wait_for(self, script):
        def value():
            with contextlib.suppress(PageLeftError):  # the next page is asked again
                return self.evaluate(script)

        return wait_until(value, script)

    def wait_for_text(self, selector, text):
        self.wait_for(f"$({json.dumps(selector)})?.textContent.includes({json.dumps(text)})")

    def box(self, selector):
        return self.evaluate(f"$({json.dumps(selector)}).getBoundingClientRect().toJSON()")

    def mouse(self, kind, point, **params):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=point[0], y=point[1], **params)

    def drag(self, start, end, **params):
        self.mouse("Pressed", start, button="left", buttons=1, clickCount=1, **params)
        self.mouse("Moved", end, button="left", buttons=1, **params)
        self.mouse("Released", end, button="left", clickCount=1, **params)

    def click(self, selector):
        found = f"$({json.dumps(selector)})"
        self.wait_for(f"{found}?.checkVisibility() && !{found}.disabled")
        self.evaluate(f"{found}.scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag(middle, middle)

    def press(self, key, modifiers=0):
        """A letter or a key's name. Ctrl is 2, and Shift 8."""
        code = KEY_CODES.get(key) or ord(key.upper())
        text = {"text": "\r"} if key == "Enter" else {}
        for kind, more in (("keyDown", text), ("keyUp", {})):
            self.call(
                "Input.dispatchKeyEvent",
                type=kind,
                key=key,
                windowsVirtualKeyCode=code,
                modifiers=modifiers,
                **more,
            )

    def type(self, selector, text, then="Enter"):
        self.click(selector)
        self.evaluate(f"$({json.dumps(selector)}).select()")
        self.call("Input.insertText", text=text) if text else self.press("Backspace")
        self.press(then)

    def choose(self, selector, value):
        menu = f"$({json.dumps(selector)})"
        self.evaluate(f"{menu}.value = {json.dumps(value)}; {menu}.dispatchEvent(new Event('change'))")

    def text(self, selector):
        return self.evaluate(f"$({json.dumps(selector)}).textContent")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def complaints(self):
        """Exceptions in scripts, and breaches of the page's security policy."""
        return [
            event
            for event in self.events
            if event["method"] == "Runtime.exceptionThrown"
            or (event["method"] == "Log.entryAdded" and event["params"]["entry"]["source"] == "security")
        ]
