"""A client of the workbench's routes, written from docs/workbench.md, and the page in a browser."""

import json
from urllib.parse import parse_qs, urlsplit

import numpy as np

from support.browser import Browser
from support.programs import wait_until
from support.web import Web


class RefusedError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status} {response.body.decode()}")


def texts(values):
    return {name: str(value) for name, value in values.items()}


class Workbench(Web):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        (self.token,) = parse_qs(urlsplit(self.url).query)["token"]

    def call(self, name, **fields):
        headers = {"Content_Type": "application/json", "Authorization": f"Bearer {self.token}"}
        response = self.request(f"/api/workbench/{name}", "POST", json.dumps(fields, default=str), **headers)
        if response.status != 200:
            raise RefusedError(response)
        return response.body

    def ask(self, name, **fields):
        return json.loads(self.call(name, **fields))

    def draw(self, path="", settings=None, **fields):
        """(header, values as [slice, row, column])"""
        line, _, pixels = self.call("picture", path=path, settings=texts(settings or {}), **fields).partition(
            b"\n"
        )
        header = json.loads(line)
        levels = np.frombuffer(pixels, "<u2").reshape(header["shape"])
        return header, header["low"] + levels / 65535 * (header["high"] - header["low"])

    def wait_for_whole(self, path, whole="held"):
        wait_until(
            lambda: any(it["path"] == str(path) and it["whole"] == whole for it in self.ask("state")["open"])
        )

    def task(self, number):
        return next(task for task in self.ask("state")["tasks"] if task["task"] == number)

    def finish(self, number):
        wait_until(lambda: self.task(number)["state"] not in ("waiting", "running"), "the task to end")
        return self.task(number)


class Page(Browser):
    def field(self, name):
        """The selector of a setting's input. It unfolds the section that has it."""
        return "#" + self.evaluate(f"""
            const field = [...document.querySelectorAll('.field[data-name={name}]')].find((it) => !it.hidden);
            field.closest('details')?.setAttribute('open', '');
            field.querySelector('input, select').id""")

    def settle(self, condition="Ready"):
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.wait_for(f"$('#condition').textContent == '{condition}'")

    def set(self, name, text, condition="Ready"):
        field = self.field(name)
        (self.choose if self.evaluate(f"'options' in $('{field}')") else self.type)(field, str(text))
        self.settle(condition)

    def typed(self, name):
        return self.evaluate(f"$('{self.field(name)}').value")

    def open_entry(self, path, condition="Ready"):
        self.click(f"#tree button[value={json.dumps(str(path))}]")
        self.settle(condition)

    def point(self, slot, right, down):
        """On the screen, from shares of a picture's canvas."""
        box = self.box(f"#{slot} canvas")
        return box["x"] + right * box["width"], box["y"] + down * box["height"]

    def greys(self, slot):
        """What a picture's canvas shows, as [row, column]."""
        width, values = self.evaluate(f"""
            const [shown, copy] = [$('#{slot} canvas'), document.createElement('canvas')];
            [copy.width, copy.height] = [shown.width, shown.height];
            copy.getContext('2d').drawImage(shown, 0, 0);
            const data = copy.getContext('2d').getImageData(0, 0, copy.width, copy.height).data;
            [copy.width, data.filter((_, i) => i % 4 == 0).join()]""")
        return np.array(values.split(","), float).reshape(-1, width)
