"""Battery logs, and training steps that need no torch."""

import numpy as np

from agent.battery.job import Step
from common.battery.log import BatteryLog
from common.battery.published import bytes_of
from common.battery.windows import SMALL
from common.crypto.noise import standard_normal
from firmware_sim.battery.cells import SAMPLE_S, Cell, Design


def log_of(time_s, current_a, voltage_v, **more):
    time_s = np.asarray(time_s, float)
    signals = (np.broadcast_to(each, time_s.shape).astype(float) for each in (current_a, voltage_v))
    return BatteryLog(time_s, *signals, np.full(len(time_s), np.nan), **more)


def a_charge(lithium_lost, c_rate=0.5):
    """Of a 1 Ah cell from 10 to 90 %, and its health."""
    cell = Cell(Design(), lithium_lost)
    samples = int(0.8 * cell.health / c_rate * 3600 / SAMPLE_S)
    return cell.run(np.full(samples, c_rate), 0.1, 25.0), cell.health


def honest_steps(terms, gradient=None):
    """With one window in each batch, if it has a gradient of norm 1 at the most."""
    clipped = np.zeros(SMALL.parameters) if gradient is None else gradient
    evidence = ((), ()) if gradient is None else ((np.linalg.norm(clipped),), (clipped @ clipped,))
    draws = standard_normal(terms.steps * SMALL.parameters).reshape(terms.steps, -1)
    return tuple(
        Step(
            *evidence,
            bytes_of(clipped),
            bytes_of(clipped + terms.noise_multiplier * draw),
            (SMALL.parameters - 2, 2),
            bytes(4 * SMALL.parameters),
        )
        for draw in draws
    )


def write_log(path, cycles=40, fade=0.003, amperes=2.0, cells=1):
    """Returns each cycle's health."""
    lines, health = ["cycle,time_s,current_a,voltage_v"], []
    for cycle in range(1, cycles + 1):
        log, soh = a_charge(0.02 + fade * cycle)
        rows = zip(log.time_s, log.current_a * amperes, log.voltage_v * cells, strict=True)
        lines += [f"{cycle},{time:g},{current:g},{volts:.4f}" for time, current, volts in rows]
        health.append(soh)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    return health


def write_cells(folder, count):
    rows = ["cell,cycle,capacity_ah"]
    for cell in range(count):
        health = write_log(folder / "timeseries" / f"c{cell}.csv", 12, 0.01 + 0.002 * cell)
        rows += [f"c{cell},{cycle},{2 * soh}" for cycle, soh in enumerate(health, 1)]
    (folder / "capacity.csv").write_text("\n".join(rows))
    return folder
