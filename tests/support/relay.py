"""A TCP relay on loopback, between a test's own client and daemon, that can cut or stall its connections."""

import contextlib
import socket
import struct
import threading


class Relay:
    """Cuts a connection each time it has carried `cut_every` bytes, for the first `most_cuts` times."""

    def __init__(self, endpoint, cut_every=None, most_cuts=0):
        self.target = ("127.0.0.1", int(endpoint.rsplit(":", 1)[1]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.cut_every, self.most_cuts, self.cuts = cut_every, most_cuts, 0
        self.connections, self.deaf = [], set()
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut([self.listener, *self.connections])

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                pair = self.listener.accept()[0], socket.create_connection(self.target)
                self.connections += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        carried = 0
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                carried += len(data)
                if self.cuts < self.most_cuts and carried > self.cut_every:
                    self.cuts += 1
                    break
                if source not in self.deaf:
                    sink.sendall(data)
        self.cut([source, sink])

    def swallow(self):
        """The present connections stay open, but carry nothing more."""
        self.deaf.update(self.connections)

    @staticmethod
    def cut(connections):
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.shutdown(socket.SHUT_RDWR)
