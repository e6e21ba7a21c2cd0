"""10,000 calls of 100 ms to a server on loopback, 200 at once; and again, with one in a hundred failing once."""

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

CALLS, AT_ONCE, SECONDS, REPEATS = 10_000, 200, 0.1, 5


def serve(listener):
    """A request is a line: a number, and whether it is to fail once. An empty one asks how many repeated a success.

    It shares the cores with its callers, so it is kept light: any delay of its own would make each call longer.
    """
    successes, failed, waiting = Counter(), set(), deque()
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)

    def reply_to(request):
        if not request:
            repeated = successes.total() - len(successes)
            successes.clear(), failed.clear()
            return b"%d" % repeated
        fails = request.endswith(b"True") and request not in failed
        failed.add(request) if fails else successes.update([request])
        return b"" if fails else b"1"

    while True:
        for key, _ in selector.select(waiting[0][0] - time.monotonic() if waiting else None):
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ)
            else:
                selector.unregister(connection := key.fileobj)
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
    """The peer: a thread pool in each process."""
    with multiprocessing.Pool(workers) as pool:
        shares = [requests[n::workers] for n in range(workers)]
        return sum(pool.map(partial(ask_all, address, AT_ONCE // workers), shares, 1))


def main():
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    address = listener.getsockname()
    (server := multiprocessing.Process(target=serve, args=(listener,), daemon=True)).start()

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
        requests, seconds = [f"{n} {failing and n % 100 == 0}" for n in range(CALLS)], defaultdict(list)
        for name in [name for name in tools if not (failing and name == "bare threads")] * REPEATS:
            began = time.perf_counter()
            assert tools[name](workers, requests) == CALLS
            seconds[name].append(time.perf_counter() - began)
            assert ask(address, "") == b"0", "a call that succeeded was repeated"
        print(f"{workers} calling, {'one call in a hundred fails once' if failing else 'no failures'}")
        for name, found in seconds.items():
            ratio = median(found) / (CALLS * SECONDS / AT_ONCE)
            print(f"  {name:<13}{median(found):.2f} s ({min(found):.2f} to {max(found):.2f}), {ratio:.2f}x the ideal")
    server.kill()


if __name__ == "__main__":
    main()
