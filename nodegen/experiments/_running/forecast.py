"""How far a sweep is, as a share of its time, from the speeds that its tasks have shown."""

from collections import Counter
from collections.abc import Hashable, Sequence
from time import monotonic

from nodegen._core.progress import ProgressCallback


class Forecast:
    """Turns the tasks' reports into calls of ``progress``.

    The share is the time so far over the time expected in all, so the usual extrapolation from it
    gives the time left. A share of the work would not: workers fall idle before the longest ends.

    Args:
        kinds: For each task, what it has in common with those that run at the same speed.
        work: Each task's rough size, which stands in until one of its kind has been timed. The
            largest task should start first.
        progress: Takes the share, which never falls and stays below 1.
    """

    def __init__(
        self, kinds: Sequence[Hashable], work: Sequence[float], progress: ProgressCallback
    ) -> None:
        self.kinds, self.work, self.progress = kinds, work, progress
        self.started, self.share = monotonic(), 0.0
        self.largest = max(work)
        self.begun = bytearray(len(work))
        self.queued: Counter[Hashable] = Counter()
        for kind, size in zip(kinds, work, strict=True):
            self.queued[kind] += round(size)
        #: When each running task began, and how long it should take if it has said.
        self.running: dict[int, tuple[float, float | None]] = {}
        #: Seconds for a unit of work, by kind. The latest stands in for kinds not yet timed.
        self.pace: dict[Hashable, float] = {}
        #: The seconds and the work of each kind's finished tasks. One task alone is too noisy.
        self.finished: dict[Hashable, tuple[float, float]] = {}
        self.latest_pace = self.largest_timed = 0.0

    def __call__(self, index: int, share: float, seconds: float) -> None:
        """Hear that task ``index`` has done ``share`` of its work in ``seconds``."""
        now, kind = monotonic(), self.kinds[index]
        if not self.begun[index]:
            self.begun[index] = True
            self.queued[kind] -= round(self.work[index])
        self.running[index] = (now - seconds, seconds / share if share else None)
        if share:
            spent, done = self.finished.get(kind, (0, 0))
            spent, done = spent + seconds, done + share * self.work[index]
            self.latest_pace = self.pace[kind] = spent / done
            self.largest_timed = max(self.largest_timed, self.work[index])
        left = self._seconds_left(now)
        if share == 1:
            self.finished[kind] = (spent, done)
            del self.running[index]
        # The share may not fall, so it waits for word from the largest task, which matters most.
        if left > 0 and self.largest_timed >= self.largest:
            self.share = max(self.share, (now - self.started) / (now - self.started + left))
            self.progress(self.share)

    def _seconds_left(self, now: float) -> float:
        def expected(kind: Hashable, work: float) -> float:
            return self.pace.get(kind, self.latest_pace) * work

        lefts = []
        for index, (began, seconds) in self.running.items():
            if seconds is None:
                # A task that has been silent for long is far from done, whatever others suggest.
                seconds = max(expected(self.kinds[index], self.work[index]), 2 * (now - began))
            lefts.append(max(began + seconds - now, 0))
        queued = sum(expected(kind, work) for kind, work in self.queued.items())
        return max(*lefts, (sum(lefts) + queued) / len(lefts))
