"""What a Dask worker does about its node's daemon: it keeps one connection, and copes with losing it."""

# mypy: allow-untyped-calls
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import dask
import distributed

from tomod._client import Client
from tomod._errors import Error

# What another daemon might not say. One that is stopping says "state".
LOST = ("disconnected", "state", "aborted", "device")
# How long a task waits for a daemon that restarts or is full, if it has nowhere else to go.
PATIENCE_S = 60
PAUSE_S = 0.5

log = logging.getLogger("distributed.worker.tomod")  # so that Client.get_worker_logs has it
T = TypeVar("T")

# Two jobs keep a daemon busy, and more would only split its pool.
turns = threading.Semaphore(2)
connecting = threading.Lock()
# By the options that they were made with. None is one that was lost.
clients: dict[str, Client | None] = {}


def connect(key: str, options: dict[str, Any]) -> Client:
    with connecting:
        client = clients[key] = clients.get(key) or Client(**{"name": "dask", **options})
        return client


def forget(key: str, client: Client) -> None:
    """It closes once no other task is using it."""
    with connecting:
        if clients[key] is client:
            clients[key] = None


def may_make_room(client: Client) -> bool:
    try:
        return bool(client.status()["jobs"])
    except Error:  # the next attempt deals with that
        return True


def avoid(key: Any, address: str, dask_scheduler: Any) -> bool:
    """On the scheduler: sends the task to the workers that have not failed it. False if none is left."""
    task = dask_scheduler.tasks.get(key)
    if not task:
        return False
    task.metadata = task.metadata or {}
    failed = task.metadata["tomod_failed"] = [address, *task.metadata.get("tomod_failed", [])]
    others = dask_scheduler.workers.keys() - failed
    if not others:
        return False
    dask_scheduler.set_restrictions({key: others})
    task.loose_restrictions = True  # or it would wait for ever if those workers went
    return True


def hand_over(error: Error) -> None:
    """Ends the running task if another worker can take it. That costs none of its retries."""
    try:
        worker = distributed.get_worker()
    except ValueError:  # one of Dask's local schedulers
        return
    if distributed.get_client().run_on_scheduler(avoid, worker.get_current_task(), worker.address):
        log.warning("a task goes to another worker than %s: %s", worker.address, error)
        raise distributed.Reschedule


def with_daemon(work: Callable[..., T], *data: Any) -> T:
    """Calls work(*data, client), again if the daemon is lost. Client's options are Dask's setting `tomod`."""
    options = {name.replace("-", "_"): value for name, value in dask.config.get("tomod", {}).items()}
    key = repr((os.getpid(), os.environ.get("TOMOD_SERVER"), options))
    deadline = None
    while True:
        client = None
        try:
            with turns:
                client = connect(key, options)
                return work(*data, client)
        except Error as error:
            if error.code not in LOST and not (client and error.code == "no_memory"):
                raise
            is_first = deadline is None
            deadline = deadline or time.monotonic() + PATIENCE_S
            if client and error.code == "no_memory":
                may_pass = is_first or may_make_room(client)
            elif client and is_first:  # it may have restarted since the last task
                forget(key, client)
                continue
            else:
                if client:
                    forget(key, client)
                time.sleep(PAUSE_S)  # or this would look like the fastest worker, and draw all tasks
                hand_over(error)
                may_pass = key in clients and error.code in ("disconnected", "state")
            if not may_pass or time.monotonic() > deadline:
                raise
        time.sleep(PAUSE_S)
