"""Simulated time: a queue of calls, made in order of time and then of booking."""

import heapq
import itertools


class Clock:
    def __init__(self, now):
        self.now = now
        self._queue = []
        self._order = itertools.count()

    def at(self, moment, call, *arguments):
        heapq.heappush(self._queue, (moment, next(self._order), call, arguments))

    def after(self, delay_s, call, *arguments):
        self.at(self.now + delay_s, call, *arguments)

    def run_until(self, moment):
        queue = self._queue
        while queue and queue[0][0] <= moment:
            at, _, call, arguments = heapq.heappop(queue)
            self.now = max(self.now, at)
            call(*arguments)
        self.now = max(self.now, moment)
