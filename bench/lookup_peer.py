"""The service that a team would write in place of `lookup`: FastAPI over verdicts in Redis.

It knows nothing of overrides or URLs, and does not follow the topic.
"""

import json
import os
import time
from typing import Any

from fastapi import FastAPI
from redis.asyncio import Redis

MAX_AGE_MS = 30 * 86_400_000

app = FastAPI()
redis = Redis(host="127.0.0.1", port=int(os.environ["REDIS_PORT"]))


def answer(host: str, stored: bytes | None, oldest: float) -> dict[str, Any]:
    verdict = json.loads(stored) if stored else None
    blocked = bool(verdict) and verdict["label"] == "spam" and verdict["observed_at"] >= oldest
    return {"host": host, "blocked": blocked, "verdict": verdict}


@app.get("/hosts/{host}")
async def one_host(host: str) -> dict[str, Any]:
    return answer(host, await redis.get(host), time.time() * 1000 - MAX_AGE_MS)


@app.post("/hosts")
async def many_hosts(hosts: list[str]) -> list[dict[str, Any]]:
    oldest, stored = time.time() * 1000 - MAX_AGE_MS, await redis.mget(hosts)
    return [answer(host, each, oldest) for host, each in zip(hosts, stored, strict=True)]
