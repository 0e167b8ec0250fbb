"""Calls that run in the background."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class Job(Future[Any]):
    """A call that has been started. It is a concurrent.futures.Future, and can be awaited."""

    def finish(self, timeout: float | None = None) -> Any:
        """Waits, and then returns what the call returned or raises what it raised."""
        return self.result(timeout)

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _run(self, call: Callable[[], object]) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(call())
            except BaseException as error:
                self.set_exception(error)
                if not isinstance(error, Exception):
                    raise


class Queue:
    """One interpreter's jobs, which run in order on one thread. It starts with the first, and ends with the queue."""

    def __init__(self, is_synchronous: bool) -> None:
        self._is_synchronous = is_synchronous
        self._workers: dict[int, ThreadPoolExecutor] = {}  # by process: a forked child does not inherit the thread

    def start(self, call: Callable[[], object]) -> Job:
        job = Job()
        if self._is_synchronous:
            job._run(call)
        else:
            worker = self._workers.get(os.getpid()) or ThreadPoolExecutor(1, "tflite-py")
            self._workers.setdefault(os.getpid(), worker).submit(job._run, call)
        return job
