"""Logs of ageing cells under a drive cycle, from PyBaMM's SPMe with the OKane2022 parameters.

Ageing is imposed, not simulated: each cycle starts from a cell that has lost more lithium and
active material, and has more film resistance (lumped in series), than the one before.

A cycle is a CC-CV charge, C/4 down to 80 %, then drives down to 20 %.
Its capacity is that of a C/20 discharge from full, which the log leaves out.
"""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common.battery.log import Series
from common.errors import InputError
from common.schedule import DAY_S
from firmware_sim.battery.progress import Progress
from firmware_sim.battery.road_load import RATED_AH, read_drive

EMPTY_V, FULL_V = 2.5, 4.2
STEADY_SAMPLE_S, REST_S = 10.0, 300.0

_OUTPUTS = ("Time [s]", "Current [A]", "Voltage [V]", "Volume-averaged cell temperature [C]")
_DRAWN = "Discharge capacity [A.h]"


def _import_pybamm() -> Any:
    # Without this its import asks for consent to telemetry, and saves the answer.
    os.environ["PYBAMM_DISABLE_TELEMETRY"] = "true"
    import pybamm

    return pybamm


@dataclass(frozen=True)
class _Wear:
    """The shares lost, and the resistance gained."""

    lithium: float
    anode: float
    cathode: float
    film_ohm: float


class _Tester:
    """One model, built once: the wear and each step's settings are its inputs.

    Current has PyBaMM's sign here: positive discharges.
    """

    def __init__(self, drive_a: Series) -> None:
        pybamm = _import_pybamm()
        given = pybamm.InputParameter
        self._drive_s = len(drive_a) - 1.0
        into_drive_s = given("driven") * (pybamm.t - given("start_s"))
        # Padded, so that the solver's trial steps past either end stay within the table.
        padded_s = np.r_[-DAY_S, np.arange(len(drive_a)), 2 * DAY_S]
        drive = pybamm.Interpolant(padded_s, -np.pad(drive_a, 1, "edge"), into_drive_s)
        held = given("held")

        def control(now: Any) -> Any:
            off_a = now["Current [A]"] - given("current_a") - given("driven") * drive
            return held * (now["Voltage [V]"] - FULL_V) + (1 - held) * off_a

        options = {
            "operating mode": control,
            "thermal": "lumped",
            "contact resistance": "true",
            "heat of mixing": "false",
        }
        model = pybamm.lithium_ion.SPMe(options)
        now = model.variables
        model.events = [
            pybamm.Event("empty", now["Voltage [V]"] - EMPTY_V),
            pybamm.Event("full", given("until_v") - now["Voltage [V]"]),
            pybamm.Event("tapered", 1 - held * (1 + now["Current [A]"] + RATED_AH / 100)),
            pybamm.Event("drawn", given("until_ah") - now[_DRAWN]),
        ]
        self._new = pybamm.ParameterValues("OKane2022")
        parameters = self._new.copy()
        parameters.update({name: given(name) for name in self._worn(_Wear(0, 0, 0, 0))})
        points = {**model.default_var_pts, "x_n": 5, "x_s": 5, "x_p": 5}
        simulation = pybamm.Simulation(model, parameter_values=parameters, var_pts=points)
        simulation.build()
        self._model = simulation.built_model
        self._state: Any = None
        self._steps: list[Series] = []
        self._was_stopped = False
        # Tracking every kink in the current takes ten times as long, for 0.6 mV on average.
        self._solver = pybamm.IDAKLUSolver(
            rtol=1e-4, atol=1e-6, options={"suppress_algebraic_error": True}
        )

    def _worn(self, wear: _Wear) -> dict[str, float]:
        inputs, volumes, lithium = {"Contact resistance [Ohm]": wear.film_ohm}, [], 0.0
        for side, lost in (("Negative", wear.anode), ("Positive", wear.cathode)):
            share = f"{side} electrode active material volume fraction"
            volume = self._new[share] * self._new[f"{side} electrode thickness [m]"]
            lithium += volume * self._new[_concentration("Initial", side)]
            inputs[share] = self._new[share] * (1 - lost)
            volumes.append(volume * (1 - lost))
        # Any split of the lithium will do, since every cycle begins by charging to full.
        in_cathode = 0.55 * self._new[_concentration("Maximum", "Positive")]
        in_anode = (lithium * (1 - wear.lithium) - in_cathode * volumes[1]) / volumes[0]
        inputs[_concentration("Initial", "Positive")] = in_cathode
        inputs[_concentration("Initial", "Negative")] = in_anode
        return inputs

    def cycle(self, wear: _Wear, charge_a: float) -> tuple[Series, float]:
        """A row for each of `_OUTPUTS`, and the capacity."""
        self._wear, self._state = self._worn(wear), None
        full_ah = self._charge(RATED_AH / 4)
        capacity_ah = self._step(DAY_S * 2, current_a=RATED_AH / 20) - full_ah
        self._step(3600 * 0.2 * capacity_ah / (RATED_AH / 4), current_a=-RATED_AH / 4)
        self._step(3600)
        self._steps.clear()
        self._step(REST_S)
        full_ah = self._charge(charge_a)
        self._step(REST_S)
        self._step(DAY_S, current_a=RATED_AH / 4, until_ah=full_ah + 0.2 * capacity_ah)
        while True:
            self._step(self._drive_s, driven=1, until_ah=full_ah + 0.8 * capacity_ah)
            if self._was_stopped:
                return np.hstack(self._steps), capacity_ah

    def _charge(self, current_a: float) -> float:
        self._step(DAY_S, current_a=-current_a, until_v=FULL_V)
        return self._step(DAY_S, held=1)

    def _step(self, seconds: float, **settings: float) -> float:
        """Runs until the time is up or an event occurs, and gives the net charge drawn so far."""
        start_s = 0.0 if self._state is None else float(self._state.t[-1])
        idle = {"current_a": 0, "held": 0, "driven": 0, "until_v": 5, "until_ah": 100}
        sample_s = 1.0 if "driven" in settings else STEADY_SAMPLE_S
        self._state = self._solver.step(
            self._state,
            self._model,
            seconds,
            t_interp=np.linspace(0, seconds, math.ceil(seconds / sample_s) + 1),
            inputs={**self._wear, **idle, **settings, "start_s": start_s},
            save=False,
        )
        self._was_stopped = self._state.termination != "final time"
        # The solver will not step on from a solution that an event has ended.
        self._state.termination = "final time"
        # The first point repeats the time at which the last step ended.
        self._steps.append(np.array([self._state[name].entries[1:] for name in _OUTPUTS]))
        return float(self._state[_DRAWN].entries[-1])


def _concentration(kind: str, side: str) -> str:
    return f"{kind} concentration in {side.lower()} electrode [mol.m-3]"


def simulate_cells(
    speed_trace: Path,
    out: Path,
    *,
    cells: int,
    cycles: int,
    seed: int,
    progress: Progress,
) -> None:
    """Writes `timeseries/<cell>.parquet` and `capacity.csv` under `out`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if cells < 1 or cycles < 1 or seed < 0:
        raise InputError("cells and cycles must be 1 or more, and the seed 0 or more")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: it exists and is not an empty folder; name a new one")
    tester = _Tester(read_drive(speed_trace))
    try:
        (out / "timeseries").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}") from None
    capacities = ["cell,cycle,capacity_ah,ok\n"]
    for cell in range(1, cells + 1):
        rng, name, logs = np.random.default_rng([seed, cell]), f"sim_{cell:03}", []
        charge_a = rng.uniform(RATED_AH / 4, RATED_AH)
        final_wear = rng.uniform([0.2, 0.05, 0.02, 0.005], [0.22, 0.2, 0.1, 0.025])
        for cycle, age in enumerate(np.linspace(0, 1, cycles), 1):
            log, capacity_ah = tester.cycle(_Wear(*age * final_wear), charge_a)
            time_s, discharge_a, voltage_v, temperature_c = log
            columns = {
                "time_s": time_s - time_s[0],
                "current_a": -discharge_a,
                "voltage_v": voltage_v,
                "temperature_c": temperature_c,
            }
            floats = {key: values.astype(np.float32) for key, values in columns.items()}
            logs.append(pa.table({"cycle": np.full(len(time_s), cycle, np.int32), **floats}))
            capacities.append(f"{name},{cycle},{capacity_ah:.5f},1\n")
            progress((len(capacities) - 1) / (cells * cycles))
        pq.write_table(pa.concat_tables(logs), out / "timeseries" / f"{name}.parquet")
        # After every cell, so that an interrupted run leaves a set that can be used.
        (out / "capacity.csv").write_text("".join(capacities), encoding="utf-8")
