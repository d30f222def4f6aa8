"""How busy the cores are, and how much memory this process's descendants hold."""

import threading
import time
from contextlib import suppress
from statistics import mean
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.5


class Usage:
    """Samples while its block runs. Memory is the peak resident size, in bytes."""

    def __init__(self) -> None:
        self.largest_process = self.all_processes = 0
        self._busy: list[tuple[float, float]] = []
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def busy_until(self, moment: float) -> float:
        """The share of all cores' time that was used."""
        return mean(share for at, share in self._busy if at <= moment)

    def _sample(self) -> None:
        psutil.cpu_percent()
        while not self._done.wait(_SAMPLE_SECONDS):
            self._busy.append((time.time(), psutil.cpu_percent() / 100))
            sizes = [0]
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    sizes.append(process.memory_info().rss)
            self.largest_process = max(self.largest_process, *sizes)
            self.all_processes = max(self.all_processes, sum(sizes))
