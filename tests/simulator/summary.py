"""What many seeds add up to."""

import hashlib
from collections import Counter, defaultdict
from itertools import groupby

SEEDS_SHOWN = 10


class Summary:
    def __init__(self, outcomes):
        self.counts = Counter()
        # By kind, and then by seed.
        self.violations = defaultdict(dict)
        self.slowest = (0.0, None)
        self._transcript = hashlib.sha256()
        for outcome in outcomes:
            self.counts.update(outcome.counts)
            self._transcript.update(outcome.transcript.encode())
            if outcome.slowest_progress_s > self.slowest[0]:
                self.slowest = (outcome.slowest_progress_s, outcome.seed)
            for kind, detail in outcome.violations.items():
                self.violations[kind][outcome.seed] = detail

    def lines(self):
        for group, counts in groupby(sorted(self.counts.items()), key=lambda item: item[0][0]):
            yield f"{group}: " + ", ".join(f"{count} {name}" for (_, name), count in counts)
        yield "longest time to progress after healing: {:.1f} s (seed {})".format(*self.slowest)
        yield f"transcript: {self._transcript.hexdigest()[:16]}"
        for kind, details in self.violations.items():
            seeds = list(details)
            yield f"VIOLATION, {kind}, in {len(seeds)} seeds: {seeds[:SEEDS_SHOWN]}"
            yield f"  seed {seeds[0]}: {details[seeds[0]]}"
        if not self.violations:
            yield "violations: none"
