"""The suite `calls`: 10,000 calls of 100 ms to a server on loopback, 200 at once, with and without failures."""

import asyncio
import multiprocessing
import selectors
import socket
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from statistics import median

from mapreduce import emit, read, run

AT_ONCE = 200
SECONDS = 0.1


def serve(listener):
    """Answer each request after SECONDS.

    A request is a line: a number, and whether it is to fail once. An empty one asks how many repeated a success.
    The server shares the cores with its callers, so it is kept light: any delay would make each call longer.
    """
    successes = Counter()
    failed = set()
    waiting = deque()
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)

    def reply_to(request):
        if not request:
            repeated = successes.total() - len(successes)
            successes.clear()
            failed.clear()
            return b"%d" % repeated
        if request.endswith(b"True") and request not in failed:
            failed.add(request)
            return b""
        successes[request] += 1
        return b"1"

    while True:
        for key, _ in selector.select(waiting[0][0] - time.monotonic() if waiting else None):
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ)
            else:
                connection = key.fileobj
                selector.unregister(connection)
                waiting.append((time.monotonic() + SECONDS, connection, connection.recv(100).strip()))
        if waiting and waiting[0][0] <= time.monotonic():
            _, connection, request = waiting.popleft()
            with connection:
                connection.sendall(reply_to(request))


def ask(address, request):
    with socket.create_connection(address) as connection:
        connection.sendall(request.encode() + b"\n")
        return connection.recv(100)


def take(reply):
    if not reply:
        raise ConnectionError
    emit("answers", 1)


def ask_all(address, threads, requests):
    with ThreadPoolExecutor(threads) as pool:
        return sum(map(int, pool.map(partial(ask, address), requests)))


def bare(address, workers, requests):
    """Make the calls without mapreduce, from a thread pool in each process."""
    with multiprocessing.Pool(workers) as pool:
        shares = [requests[n::workers] for n in range(workers)]
        return sum(pool.map(partial(ask_all, address, AT_ONCE // workers), shares, 1))


def main(bench):
    calls = bench.size(10_000, tiny=20)
    repeats = bench.options.repeats or bench.size(5, tiny=1)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    address = listener.getsockname()
    server = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
    server.start()

    def on_threads(request):
        take(ask(address, request))

    async def on_a_loop(request):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(request.encode() + b"\n")
        reply = await reader.read()
        writer.close()
        take(reply)

    def job(mapper, workers, requests):
        options = {"inputs": read.items(requests), "concurrency": AT_ONCE // workers, "retry_on": ConnectionError}
        return dict(run(mapper, sum, workers, **options))["answers"]

    tools = {
        "bare threads": partial(bare, address),
        "threads": partial(job, on_threads),
        "async": partial(job, on_a_loop),
    }
    for workers, failing in product((1, 2), (False, True)):
        requests = [f"{n} {failing and n % 100 == 0}" for n in range(calls)]
        names = ["threads", "async"] if failing else list(tools)
        seconds = defaultdict(list)
        for name in names * repeats:
            began = time.perf_counter()
            assert tools[name](workers, requests) == calls
            seconds[name].append(time.perf_counter() - began)
            assert ask(address, "") == b"0", "a call that succeeded was repeated"
        print(f"{workers} calling, {'one call in a hundred fails once' if failing else 'no failures'}")
        for name, times in seconds.items():
            ratio = median(times) / (calls * SECONDS / AT_ONCE)
            print(f"  {name:<13}{median(times):.2f} s ({min(times):.2f} to {max(times):.2f}), {ratio:.2f}x the ideal")
    server.kill()
