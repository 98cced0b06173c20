"""A real `tomoctl web` for a test, and a client written from docs/web.md."""

import http.client
import json
import subprocess
from urllib.parse import urlsplit

import numpy as np

from support.programs import PATIENCE_S, command, wait_until


class Site:
    def __init__(self, url):
        self.url = url
        self.port = urlsplit(url).port

    def request(self, path, method="GET", body=None, **headers):
        """The response, with its `body` read. Content_Type=... sets the header Content-Type."""
        connection = http.client.HTTPConnection(urlsplit(self.url).hostname, self.port, timeout=PATIENCE_S)
        connection.request(method, path, body, {name.replace("_", "-"): v for name, v in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def post(self, body, **headers):
        return self.request("/api/controls", "POST", body, **{"Content_Type": "application/json", **headers})

    def control(self, **controls):
        response = self.post(json.dumps(controls))
        assert response.status == 200, response.body

    def state(self):
        return json.loads(self.request("/api/state").body)

    def picture(self, plane, condition=lambda header: True):
        """(header, values) of the first picture that meets the condition."""

        def fetch():
            response = self.request(f"/api/pictures/{plane}")
            line, _, pixels = response.body.partition(b"\n")
            return response.status == 200 and condition(json.loads(line)) and (json.loads(line), pixels)

        header, pixels = wait_until(fetch, f"a picture of {plane}")
        levels = np.frombuffer(pixels, "<u2").reshape(header["height"], header["width"])
        return header, header["low"] + levels / 65535 * (header["high"] - header["low"])

    def wait_for_health(self, status):
        wait_until(lambda: self.request("/healthz").status == status, f"/healthz to answer {status}")


class Web(Site):
    def __init__(self, endpoint, *flags, **options):
        server = ["--server", endpoint] if endpoint else []
        self.process = subprocess.Popen(
            command("tomoctl", "web", *server, "--listen", 0, *flags),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        super().__init__(self.process.stdout.readline().strip())

    def stop(self):
        self.process.terminate()
        self.await_end()

    def await_end(self):
        """Checks that it ends cleanly."""
        try:
            self.log = self.process.communicate(timeout=PATIENCE_S)[1]
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.log
