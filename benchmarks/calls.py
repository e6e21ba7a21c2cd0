"""10,000 calls of 100 ms to a server on loopback, 200 at once; and again, with one in a hundred failing once."""

import asyncio
import multiprocessing
import socket
import time
from collections import Counter

from mapreduce import emit, read, run

CALLS, AT_ONCE, SECONDS = 10_000, 200, 0.1


def serve(listener):
    """A request is a line: a number, and whether it is to fail once. An empty one asks how many repeated a success."""
    successes, failed = Counter(), set()

    async def answer(reader, writer):
        if request := (await reader.readline()).strip():
            await asyncio.sleep(SECONDS)
            fails = request.endswith(b"True") and request not in failed
            failed.add(request) if fails else successes.update([request])
            writer.write(b"" if fails else b"1")
        else:
            writer.write(b"%d" % (successes.total() - len(successes)))
            successes.clear(), failed.clear()
        writer.close()

    async def main():
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(main())


def ask(address, request):
    with socket.create_connection(address) as connection:
        connection.sendall(request.encode() + b"\n")
        return connection.recv(100)


def take(reply):
    if not reply:
        raise ConnectionError
    emit("answers", 1)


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

    for failing in (False, True):
        for mapper in (on_threads, on_a_loop):
            requests, began = read.items(f"{n} {failing and n % 100 == 0}" for n in range(CALLS)), time.perf_counter()
            result = dict(run(mapper, sum, 2, inputs=requests, concurrency=AT_ONCE // 2, retry_on=ConnectionError))
            seconds, ideal = time.perf_counter() - began, CALLS * SECONDS / AT_ONCE
            assert result == {"answers": CALLS}
            print(
                f"{mapper.__name__:<11} failing={failing!s:<6}{seconds:6.2f} s, {seconds / ideal:.2f}x the ideal;",
                end=" ",
            )
            print(f"{int(ask(address, ''))} successes were repeated")
    server.kill()


if __name__ == "__main__":
    main()
