"""The lifetime of the library's handles, and waiting in a way that Ctrl-C can end.

The library frees a handle whatever is using it, and Python closes things from anywhere: other threads, signal
handlers, the garbage collector, the exit. So a handle counts its calls, and is freed by a thread of its own
once they are over. No lock is taken, since a finalizer may run while any lock is held.
"""

import _thread
import atexit
import contextlib
import ctypes
import math
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from tomod._errors import TimedOutError, make_error

# Signals are handled between calls into the library, so none of those waits for longer.
PATIENCE_MS = 100
# After Ctrl-C, closing goes on in the background if the daemon takes longer than this.
HURRY_S = 0.4
POLL_S = 0.001

T = TypeVar("T")


class Errand(Generic[T]):
    """Work on another thread. threading.Thread takes locks to start."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.results: list[T] = []
        self.failures: list[BaseException] = []
        self.running = _thread.allocate_lock()
        self.running.acquire()
        try:
            _thread.start_new_thread(self.run, (work,))
        except RuntimeError:  # as at the exit
            self.run(work)

    def run(self, work: Callable[[], T]) -> None:
        try:
            self.results.append(work())
        except BaseException as error:
            self.failures.append(error)
        self.running.release()

    def wait(self, timeout_s: float = math.inf) -> None:
        # In steps, since a signal that another thread took does not wake this one.
        deadline = time.monotonic() + timeout_s
        while not self.running.acquire(timeout=PATIENCE_MS / 1000) and time.monotonic() < deadline:
            pass


def interruptibly(work: Callable[[], T]) -> T:
    """For work that waits for the daemon's reply. After Ctrl-C it goes on, and its result is dropped."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    errand = Errand(work)
    errand.wait()
    if errand.failures:
        raise errand.failures.pop()
    return errand.results.pop()


def patiently(attempt: Callable[[int], T], timeout: float | None) -> T:
    """Repeats a call that takes a timeout in milliseconds."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        left_ms = 1000 * (deadline - time.monotonic())
        try:
            return attempt(math.ceil(max(1, min(PATIENCE_MS, left_ms))))
        except TimedOutError as error:
            if left_ms <= PATIENCE_MS:
                raise TimedOutError(re.sub(r"after \S+ s", f"after {timeout} s", str(error))) from None


def interrupted() -> bool:
    return any(
        isinstance(error, KeyboardInterrupt)
        for error in (sys.exc_info()[1], getattr(sys, "last_value", None))
    )


clients: set["Handle"] = set()


class Handle:
    """Make a client's children during a call on it, or on another of its children."""

    def __init__(self, noun: str, pointer: ctypes.c_void_p, free: Any, client: "Handle | None") -> None:
        self.noun, self.pointer, self.free_pointer = noun, pointer.value or 0, free
        self.pid = os.getpid()
        self.closed = False
        self.unclaimed = [True]
        self.calls: list[int] = []  # their threads
        self.children: set[Handle] = set()
        self.siblings = client.children if client else clients
        self.siblings.add(self)

    def use(self, work: Callable[[int], T]) -> T:
        thread = _thread.get_ident()
        try:
            self.calls.append(thread)
            if self.pid != os.getpid():
                raise make_error(
                    "state", f"the {self.noun} is another process's: make a new Client in this one"
                )
            if self.closed:
                raise make_error("state", f"the {self.noun} is closed")
            return work(self.pointer)
        finally:
            self.calls.remove(thread)

    def ask(self, work: Callable[[int], T]) -> T:
        return interruptibly(lambda: self.use(work))

    def family(self) -> list["Handle"]:
        return [self, *self.children.copy()]

    def free(self) -> None:
        try:
            self.unclaimed.pop()
        except IndexError:
            while self in self.siblings:
                time.sleep(POLL_S)
            return
        while self.calls:
            time.sleep(POLL_S)
        while children := self.children.copy():
            for child in children:
                child.closed = True
                child.free()
        self.free_pointer(self.pointer)
        self.siblings.remove(self)

    def close(self, wait: bool = True) -> None:
        if self.pid != os.getpid() or self not in self.siblings:
            return
        for handle in self.family():
            handle.closed = True
        errand = Errand(self.free)
        # A signal's handler may be closing what its own thread is in the middle of.
        if wait and not any(_thread.get_ident() in handle.calls for handle in self.family()):
            errand.wait(HURRY_S if interrupted() else math.inf)


@atexit.register
def close_clients() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        for client in clients.copy():
            client.close()


Self = TypeVar("Self", bound="Closing")


class Closing:
    """An object with a handle, which is closed by `with`, by `close()`, or when the object is dropped."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        weakref.finalize(self, handle.close, wait=False).atexit = False

    def close(self) -> None:
        """Calls that other threads are waiting in raise Error. Closing again does nothing."""
        self._handle.close()

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {self._handle.noun} cannot be copied or pickled: make a Client in each process")
