"""What a seed settles before it starts: who takes part, who lies, and whose clock is wrong."""

from dataclasses import dataclass

from tests.simulator.founding import cloudlet_names

# Traffic grows with the square of the size, and small federations fork most easily.
SIZES = (4, 7, 4, 10, 4, 7, 4, 4, 7, 4)


@dataclass(frozen=True)
class Plan:
    size: int
    committee_faults: int
    liars: tuple[str, ...]
    # At most one of these two: a cloudlet that enrols and registers, or one that is revoked.
    joiner: str | None
    leaver: str | None
    # For each honest cloudlet.
    skews_s: dict[str, float]

    @property
    def committee(self):
        return cloudlet_names(3 * self.committee_faults + 1)

    @property
    def promises_opening(self):
        return sum(liar in self.committee for liar in self.liars) <= self.committee_faults


def draw_plan(seed, rng):
    size = SIZES[seed % len(SIZES)]
    *founders, newcomer = cloudlet_names(size + 1)
    committee_faults = 2 if size >= 7 and rng.random() < 0.3 else 1
    outsiders, joiner, leaver = founders[3 * committee_faults + 1 :], None, None
    if rng.random() < 0.2:
        if outsiders and rng.random() < 0.6:
            leaver = rng.choice(outsiders)
        else:
            joiner = newcomer
    faults = (size - 1) // 3
    liars = rng.sample(founders, faults if rng.random() < 0.8 else rng.randrange(faults))
    if leaver is not None and leaver not in liars:
        # The smaller roster tolerates one fewer.
        liars = liars[: faults - 1]
    # The widest lets one cloudlet think the cohort due while another still takes uploads.
    (spread_s,) = rng.choices((0.0, 0.3, 2.0, 20.0), weights=(30, 45, 22, 3))
    honest = [name for name in (*founders, joiner) if name and name not in liars]
    skews_s = {name: rng.uniform(-spread_s, spread_s) for name in honest}
    return Plan(size, committee_faults, tuple(sorted(liars)), joiner, leaver, skews_s)
