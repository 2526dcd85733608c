"""A search API that answers each GET with 100 hits after so many seconds. It prints its URL."""

import asyncio
import re
import selectors
import sys


def reply_to(number: int) -> bytes:
    hits = ",".join(
        f'{{"id":"d{number + place}","score":{100 - place}.5,"title":"The title of document {number + place}"}}'
        for place in range(100)
    )
    body = f'{{"hits":[{hits}]}}'.encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, request: bytes) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + float(sys.argv[1])
        loop.call_at(due, self.transport.write, reply_to(int(re.search(rb"(?:%20|\+)(\d+) HTTP", request)[1])))


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/search", flush=True)
    await server.serve_forever()


# The default selector rounds each wait up to a millisecond.
asyncio.SelectorEventLoop(selectors.SelectSelector()).run_until_complete(serve())
