"""The loop that a user would write: a requests session in each thread of a pool. It prints its seconds."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

url, concurrency, queries = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
local = threading.local()


def search(number: int) -> dict[str, float]:
    if not hasattr(local, "session"):
        local.session = requests.Session()
    reply = local.session.get(url, params={"q": f"words {number}"}, timeout=60)
    reply.raise_for_status()
    return {hit["id"]: hit["score"] for hit in reply.json()["hits"]}


started = time.perf_counter()
with ThreadPoolExecutor(concurrency) as pool:
    run = list(pool.map(search, range(queries)))
print(time.perf_counter() - started)
