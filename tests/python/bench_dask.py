"""Measures the costs of Dask's that docs/clusters.md reckons with, on a cluster on loopback.

Needs $TOMOD_SERVER, a daemon with 1GiB of memory. Each time is the median of five.
"""

import logging
import statistics
import time

import dask
import dask.array as da
import distributed
import numpy as np

import tomod
import tomod.dask

SIZE, SLICES, EMPTY_TASKS = 2048, 32, 2000
THETA = np.arange(SIZE) * np.pi / SIZE


def seconds(work, clock=time.perf_counter):
    times = []
    for _ in range(5):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def measure_cluster(client):
    spent = seconds(lambda: client.gather(client.map(abs, range(EMPTY_TASKS), pure=False)), time.process_time)
    print(f"The scheduler and the client, for each task: {1e3 * spent / EMPTY_TASKS:.2f} ms")

    sender, receiver = client.nthreads()
    blocks = client.map(np.ones, [(SIZE, SLICES, SIZE)] * 5, dtype="uint16", workers=[sender], pure=False)
    distributed.wait(blocks)
    spent = seconds(lambda: client.submit(len, blocks.pop(), workers=[receiver]).result())
    print(f"From one worker to another: {2e-9 * SIZE * SLICES * SIZE / spent:.2f} GB/s")

    for chunks in ((-1, SLICES, -1), (1, -1, -1)):
        data = da.ones((SIZE, SIZE, SIZE), dtype="uint16", chunks=chunks)
        volumes = []

        def plan(data=data, volumes=volumes):  # of small slices, which the host makes as quickly as a GPU
            volumes.append(tomod.dask.recon(data, THETA, white=2, center=1023.5, size=8, chunks=SLICES))

        spent = seconds(plan)
        tasks = len(dask.optimize(volumes[0])[0].dask)
        print(f"Input in chunks of {chunks}: {spent:.2f} s to plan {tasks} tasks")


def measure_copies(client):
    raw, one_slice = np.ones((SIZE, SLICES, SIZE), np.uint16), np.ones((SIZE, SIZE), np.float32)

    def copy():
        with client.open_scan(frames=SIZE, rows=SLICES, columns=SIZE, dtype=raw.dtype, theta=THETA) as scan:
            scan.send(raw)
            scan.end()
            scan.delete()
        np.empty((SLICES, SIZE, SIZE), np.float32)[:] = one_slice

    print(f"A chunk's rows into the daemon, and its slices into a new array: {seconds(copy):.2f} s")


if __name__ == "__main__":
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, silence_logs=logging.ERROR, **loopback
    )
    with cluster, distributed.Client(cluster) as connected:
        measure_cluster(connected)
    with tomod.Client(private="never") as connected:
        measure_copies(connected)
