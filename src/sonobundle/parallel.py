"""Working on several files at once. Decoders and ONNX Runtime release the interpreter, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(CORES, 8)


class _Abandoned(BaseException):
    """Ends a worker's item. It is no `Exception`, which would be taken for a fault of the file."""


# For each pool that this thread works for, directly or through another, whether its outcomes are still wanted.
_ENDS: ContextVar[tuple[threading.Event, ...]] = ContextVar("ends", default=())


def stop_if_abandoned() -> None:
    """Call this between the steps of long work: Ctrl-C reaches the main thread only."""
    if any(end.is_set() for end in _ENDS.get()):
        raise _Abandoned


def in_parallel[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item]
) -> Generator[Outcome, None, None]:
    """Like `map`, in order. Unlike `Executor.map` it runs only a little ahead, so memory stays flat."""
    end = threading.Event()
    pool = ThreadPoolExecutor(WORKERS, initializer=_ENDS.set, initargs=((*_ENDS.get(), end),))
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            stop_if_abandoned()
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        end.set()
        pool.shutdown(cancel_futures=True)
