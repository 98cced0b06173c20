"""Sends a Source and collects its job's slices, on threads, while the caller's stays free for Ctrl-C."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tomod._cuda import Exported
from tomod._errors import AbortedError, TimedOutError
from tomod._gpu_pool import Piece
from tomod._gpu_volume import GpuVolume, check_out
from tomod._grey_range import Sampler
from tomod._handle import PATIENCE_MS
from tomod._job import Job, JobInfo, Progress
from tomod._library import call, library
from tomod._upload import Upload

PATIENCE_S = PATIENCE_MS / 1000
MOST_THREADS = 6  # each way; one copies about 7 GB/s, and less into memory that is new


class Transfer:
    def __init__(
        self, upload: Upload, job: Job, settings: dict[str, Any], out: Any, whole: range | None = None
    ) -> None:
        """`whole` has the slices of `out`, if the job makes only a section of them."""
        self.slices = whole or range(job.first_slice, job.first_slice + job.slices)
        self.pool = upload.shared_pool(out)
        self.placed: tuple[Piece, Exported] | None = None
        self.on_gpu = (out, self.slices) if isinstance(out, GpuVolume) else None
        if self.on_gpu:  # it gets this job's part in one piece
            out, self.slices = None, range(job.first_slice, job.first_slice + job.slices)
        self.upload, self.scan, self.job, self.out = upload, upload.scan, job, out
        self.is_volume = upload.source.is_volume
        self.tasks = upload.source.tasks(self.scan, job.input, settings)
        self.task_lock, self.out_lock = threading.Lock(), threading.Lock()
        # Other objects than arrays may not be safe for threads.
        stacks = [upload.source.stack, *(stack for stack, _ in upload.source.means.values())]
        threads = max(1, min(MOST_THREADS, len(os.sched_getaffinity(0)) // 2))
        self.senders = threads if all(stack.in_memory for stack in stacks) else 1
        self.readers = threads if not self.pool and (out is None or isinstance(out, np.ndarray)) else 1
        self.sending = self.senders
        self.stopping = False
        self.endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def send(self) -> None:
        with contextlib.suppress(AbortedError):  # the job fails too, with the first cause
            while not self.stopping:
                with self.task_lock:
                    task = next(self.tasks, None)
                    self.sending -= task is None
                    is_last = self.sending == 0
                if is_last:
                    self.scan.end()
                if not task:
                    return
                task()

    def prepare_out(self, info: JobInfo) -> None:
        slices = len(self.slices)
        shape = (info.height, slices, info.width) if self.is_volume else (slices, info.height, info.width)
        with self.out_lock:
            if self.out is None:
                self.out = np.empty(shape, info.dtype)
            elif isinstance(self.out, Sampler):
                self.out.shape = shape
        check_out(self.out, shape, info.dtype)

    def key(self, index: int) -> tuple[slice | int, ...]:
        at = index - self.slices.start
        return (slice(None), at) if self.is_volume else (at,)

    def read(self) -> None:
        is_prepared = False
        while not self.stopping:
            try:
                if not is_prepared:
                    self.prepare_out(self.job.info(PATIENCE_S))
                    is_prepared = True
                in_place = isinstance(self.out, np.ndarray)
                found = self.job._read(PATIENCE_S, (lambda at: self.out[self.key(at)]) if in_place else None)
            except TimedOutError:
                continue
            if not found:
                return
            if not in_place:
                self.out[self.key(found.index)] = found.pixels

    def read_on_gpu(self) -> None:
        """The daemon writes the slices to their places itself."""
        assert self.pool
        while not self.stopping:
            with contextlib.suppress(TimedOutError):
                if not self.placed:
                    info = self.job.info(PATIENCE_S)
                    self.placed = self.pool.take(info.shape, info.dtype)
                    self.pool.gpu.synchronize()
                    self.job._handle.use(functools.partial(self.place, self.placed[0]))
                with self.job._lend(PATIENCE_S) as lent:
                    if not lent:
                        return

    @staticmethod
    def place(piece: Piece, job: int) -> None:
        call(library().tomod_job_place, job, piece.handle.pointer)

    def start(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
                self.endings.put(None)
            except BaseException as error:
                self.endings.put(error)

        thread = threading.Thread(target=run, name=f"tomod-{work.__name__}")
        thread.start()
        return thread

    def add_on_gpu(self, volume: GpuVolume, whole: range) -> GpuVolume:
        part = volume.home.over(self.placed[1]) if self.placed else volume.home.from_host(self.out)
        volume.add(part, self.slices.start - whole.start, len(whole))
        return volume

    def run(self, progress: Callable[[Progress], object] | None) -> Any:
        """Returns `out`. After a failure, closing the Upload frees senders that wait for room."""
        readers: list[threading.Thread] = []
        try:
            for _ in range(self.senders):
                self.start(self.send)
            for _ in range(self.readers):
                readers.append(self.start(self.read_on_gpu if self.pool else self.read))
            running = self.senders + self.readers
            while running:
                try:
                    failure = self.endings.get(timeout=PATIENCE_S)
                    running -= 1
                except queue.Empty:
                    failure = None
                if failure:
                    raise failure
                if progress:
                    progress(self.job.progress())
            return self.add_on_gpu(*self.on_gpu) if self.on_gpu else self.out
        finally:
            self.stopping = True
            for reader in readers:  # so that nothing is written to `out` afterwards
                reader.join()
            if self.pool and self.placed:
                self.pool.drop([self.placed[0]])
