"""The queue, and the threads that use the engines: one translates, one changes the stores, one
searches them, and a few read and write uploaded files."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from paec.server.batches import Job, Share, next_batch
from paec.server.limits import Refusal
from paec.server.methods import Method
from paec_control.models.threads import release_threads
from paec_control.pipeline.scheduler import Outcome
from paec_control.progress import log
from paec_control.types import Translation, Unit

T = TypeVar("T")
# Clients that were just answered tend to ask again at once. Unless a batch that none can join waits
# for them, they fall into two groups that take turns. It waits this share of the last one's time,
# up to so many seconds.
_LINGER_SHARE, _LINGER_SECONDS = 0.1, 0.05
_YIELD_SECONDS = 1.0
_FILES_AT_ONCE = 4
_IDLE_SECONDS, _NOTHING_TO_DO_SECONDS = 3.0, 60.0


class Worker:
    """Translates a batch, makes the calls that have come meanwhile, and so on.

    All stores share the queue. A batch is for the method of the request whose turn it is.
    Cancelling a future takes its work out of the queue.

    Args:
        capacity: how many requests may be waiting or in progress. So may as many changes,
            as many reads, and as many files.
        observe: hears how many requests a batch serves, when it begins and when more join it.
        when_idle: does a little work that can wait, and returns whether there is more.
    """

    def __init__(
        self,
        capacity: int,
        batch_size: int,
        observe: Callable[[int], object],
        when_idle: Callable[[], bool],
    ) -> None:
        self._batch_size, self._observe = batch_size, observe
        self.capacity, self._when_idle = capacity, when_idle
        self._jobs: dict[Future[Any], tuple[Method, Job]] = {}  # in the order of their turns
        self._running: dict[Outcome, Share] = {}
        self._calls: dict[Future[Any], Callable[[], object]] = {}
        self._changes: dict[Future[Any], None] = {}
        self._reads: dict[Future[Any], None] = {}
        self._files: dict[Future[Any], None] = {}
        self._filers = ThreadPoolExecutor(_FILES_AT_ONCE, "paec-file")
        self._reader = ThreadPoolExecutor(1, "paec-reader")
        self._writer, self._yielded_to = ThreadPoolExecutor(1, "paec-writer"), set[Future[Any]]()
        self._changed, self._stopped = threading.Condition(), False
        self._expected, self._linger_until = 0, 0.0
        self._thread = threading.Thread(target=self._run, name="paec-worker", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._jobs)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive() and not self._stopped

    def require_room(self) -> None:
        self._require_room(self._jobs)

    def translate(
        self, method: Method, units: Sequence[Unit], trace: bool = False
    ) -> Future[list[Translation]]:
        job = Job(units, trace)
        if units:
            self._enqueue(self._jobs, job.future, (method, job))
        else:
            job.future.set_result([])
        return job.future

    def call(self, function: Callable[[], T]) -> Future[T]:
        """Run `function` before the next batch."""
        future: Future[T] = Future()
        self._enqueue(self._calls, future, function)
        return future

    def change(self, function: Callable[[], T]) -> Future[T]:
        """Run `function`, which writes to the store, after the changes that came before it."""

        def run() -> T:
            try:
                return function()
            finally:
                release_threads()

        return self._submit(self._writer, self._changes, run)

    def read(self, function: Callable[[], T]) -> Future[T]:
        """Run `function`, which reads the store without the model, beside the translation."""
        return self._submit(self._reader, self._reads, function)

    def file(self, function: Callable[[], T]) -> Future[T]:
        """Run `function`, which may wait for translations of its own."""
        return self._submit(self._filers, self._files, function)

    def stop(self) -> None:
        """Refuse the translations that are left. The other work that was accepted is still done."""
        with self._changed:
            self._stopped = True
            for future in list(self._jobs):
                _settle(future, _stopping())
            self._changed.notify()

    def join(self) -> None:
        self._thread.join()
        self._filers.shutdown()
        self._writer.shutdown()
        self._reader.shutdown()

    def _submit(
        self, thread: ThreadPoolExecutor, queue: dict[Future[Any], None], function: Callable[[], T]
    ) -> Future[T]:
        with self._changed:
            self._require_room(queue)
            future = thread.submit(function)
            self._hold(queue, future, None)
        return future

    def _require_room(self, queue: dict[Future[Any], Any]) -> None:
        if not self.is_running:
            raise _stopping()
        if len(queue) >= self.capacity:
            raise Refusal(429, f"the queue is full, with {self.capacity} requests; try again soon")

    def _enqueue(self, queue: dict[Future[Any], T], future: Future[Any], work: T) -> None:
        with self._changed:
            self._require_room(queue)
            self._hold(queue, future, work)
            self._changed.notify()

    def _hold(self, queue: dict[Future[Any], T], future: Future[Any], work: T) -> None:
        def leave(future: Future[Any]) -> None:
            with self._changed:
                del queue[future]

        queue[future] = work
        future.add_done_callback(leave)

    def _run(self) -> None:
        try:
            while self._wait():
                self._make_calls()
                self._yield_to_changes()
                self._translate_batch()
        finally:  # or a fault here would leave clients waiting for ever
            self.stop()

    def _wait(self) -> bool:
        seconds = _IDLE_SECONDS
        while not self._is_needed_within(seconds):
            seconds = _IDLE_SECONDS if self._changes else self._use_idle_time()
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._jobs) >= self._expected or self._calls or self._stopped,
                self._linger_until - time.monotonic(),
            )
            return bool(self._calls) or not self._stopped

    def _is_needed_within(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._jobs or self._calls or self._stopped), seconds
            )

    def _use_idle_time(self) -> float:
        """Returns how long to wait before the next try."""
        try:
            return 0 if self._when_idle() else _NOTHING_TO_DO_SECONDS
        except Exception as error:  # nobody waits for it, and it must not end the thread
            log.warning("Keying ahead failed: %s", error)
            return _NOTHING_TO_DO_SECONDS

    def _make_calls(self) -> None:
        with self._changed:
            calls = list(self._calls.items())
        for future, function in calls:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)

    def _yield_to_changes(self) -> None:
        """Each gets the engine to itself for a moment, once. One that takes longer is large, or
        waits for another process, and translation goes on beside it."""
        with self._changed:
            changes = set(self._changes)
        wait(changes - self._yielded_to, _YIELD_SECONDS)
        self._yielded_to = changes

    def _translate_batch(self) -> None:
        if not (waiting := self._waiting()):
            return
        method, _ = waiting[0]
        shares = self._take(waiting, method, may_trace=True)
        start, self._linger_until = time.monotonic(), 0
        if method.is_continuous and not any(job.trace for job, _ in shares):
            for share in self._translate_continuously(method, shares):
                self._answer([share], self._translate(method, [share]))
            return
        errors = self._translate(method, shares)
        now, self._expected = time.monotonic(), len(self._jobs)
        self._linger_until = now + min(_LINGER_SHARE * (now - start), _LINGER_SECONDS)
        self._answer(shares, errors)

    def _waiting(self) -> list[tuple[Method, Job]]:
        with self._changed:
            return [(method, job) for method, job in self._jobs.values() if job.left]

    def _take(
        self, waiting: list[tuple[Method, Job]], method: Method, may_trace: bool
    ) -> list[Share]:
        """The next shares. There are none if it is the turn of another kind of job."""
        jobs = [job for own, job in waiting if own == method and (may_trace or not job.trace)]
        if jobs[:1] != [waiting[0][1]]:
            return []
        method.engine.gauge.hear_queue(len(self._jobs) / self.capacity)
        shares = next_batch(jobs if method.shares_batches else jobs[:1], self._batch_size)
        with self._changed:
            for job, places in shares:
                del job.left[-len(places) :]
                if job.future in self._jobs:  # to the end of the queue
                    self._jobs[job.future] = self._jobs.pop(job.future)
        self._observe(len(self._running) + len(shares))
        return shares

    def _translate_continuously(self, method: Method, shares: list[Share]) -> list[Share]:
        """Each share is a task, which is answered as soon as it ends. Other requests join while
        nothing else needs the engine. Returns the shares that failed, perhaps by another's fault.
        """
        failed, running = list[Share](), self._running
        try:
            with method.turn() as pipeline, pipeline.decoder.scheduler as scheduler:
                while shares or not all(job.future.done() for job, _ in running.values()):
                    for job, places in shares:
                        units = [job.units[place] for place in places]
                        task = functools.partial(method.engine.translate, units, trace=False)
                        running[scheduler.start(task)] = job, places
                    shares = []
                    scheduler.advance()
                    for outcome in [each for each in running if each.is_settled]:
                        job, places = share = running.pop(outcome)
                        if outcome.error:
                            failed.append(share)
                        else:
                            job.done |= zip(places, outcome.value, strict=True)
                            self._answer([share], {})
                    if running and not failed and pipeline.decoder.room > 0:
                        shares = self._joining(method)
        except Exception:  # the store cannot be read, which each request will be told
            failed += [*shares, *running.values()]
        running.clear()
        return failed

    def _joining(self, method: Method) -> list[Share]:
        """A request must see every change to the store that came before it."""
        waiting = self._waiting()
        if not waiting or self._calls or self._changes:
            return []
        if method.engine.store.is_stale() or not method.is_continuous:
            return []
        return self._take(waiting, method, may_trace=False)

    def _answer(self, shares: list[Share], errors: dict[Job, Exception]) -> None:
        for job, _ in shares:
            if job in errors:
                _settle(job.future, errors[job])
            elif len(job.done) == len(job.units):
                _settle(job.future, [job.done[place] for place in range(len(job.units))])

    def _translate(self, method: Method, shares: list[Share]) -> dict[Job, Exception]:
        """If a batch fails, each of its requests is tried alone."""
        wanted = [(job, place) for job, places in shares for place in places]
        units, trace = [job.units[p] for job, p in wanted], any(job.trace for job, _ in shares)
        try:
            translations = method.translate(units, trace)
        except Exception as error:
            if len(shares) == 1:
                return {shares[0][0]: error}
            alone = (self._translate(method, [share]) for share in shares)
            return {job: error for errors in alone for job, error in errors.items()}
        for (job, place), translation in zip(wanted, translations, strict=True):
            job.done[place] = translation if job.trace else _without_trace(translation)
        return {}


def _without_trace(translation: Translation) -> Translation:
    """Another request of its batch may have asked for one, and it is large."""
    passages = tuple(each._replace(traced=None, pieces=()) for each in translation.passages)
    return translation._replace(passages=passages)


def _stopping() -> Refusal:
    return Refusal(503, "the server is stopping")


def _settle(future: Future[T], outcome: T | Exception) -> None:
    with suppress(InvalidStateError):  # it has been cancelled or refused
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
