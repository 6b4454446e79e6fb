// The battery's health, its trend, and the life that is left.

import { ask } from "../shared/api.js";
import { byId, el, show, svg } from "../shared/dom.js";
import { number } from "../shared/words.js";
import { tiles } from "./tiles.js";

const MARGIN = { left: 58, right: 20, top: 18, bottom: 34 };
const NO_ESTIMATE = {
  "too few charges": "There is no estimate yet. It takes a few charges.",
  "out of range": "This battery is unlike those that the model knows, so it gives no estimate.",
};

// No more digits are known.
const roughly = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 2 });
const percent = (share) => `${number(100 * share)}%`;

function lifeTile(name, life, unit) {
  return life && [name, `${roughly(life.median)} ${unit}`, `${roughly(life.low)} to ${roughly(life.high)}, 80% likely`];
}

function trend({ history, soh, cycles, end_of_life: end, rul_cycles: life }, { width, height }) {
  const healths = history.map(([, , health]) => health), first = history[0][1];
  // A far end of the interval would squash the history, so it may run off the edge.
  const last = Math.max(first + 1, cycles + (life ? Math.min(life.high * 1.05, life.median * 2) : 0));
  const [low, high] = [Math.min(end, ...healths) - 0.02, Math.max(1, ...healths) + 0.005];
  const x = (at) => MARGIN.left + ((at - first) / (last - first)) * (width - MARGIN.left - MARGIN.right);
  const y = (health) => MARGIN.top + ((high - health) / (high - low)) * (height - MARGIN.top - MARGIN.bottom);
  const across = (health, kind) => svg("path", { class: kind, d: `M${MARGIN.left} ${y(health)}H${width - MARGIN.right}` });
  const levels = Array.from({ length: 20 }, (_, at) => at / 10).filter((each) => low < each && each < high);
  const now = `${x(cycles)},${y(soh)}`, ends = (left) => `${x(cycles + left)},${y(end)}`;
  return svg("svg", { role: "img", "aria-label": "Health over the battery’s cycles" },
    levels.map((each) => [across(each, "grid"), svg("text", { x: MARGIN.left - 8, y: y(each) + 5, "text-anchor": "end" }, percent(each))]),
    across(end, "end"),
    svg("text", { x: MARGIN.left + 6, y: y(end) - 7 }, "End of life"),
    life && [
      svg("polygon", { class: "interval", points: `${now} ${ends(life.low)} ${ends(life.high)}` }),
      svg("path", { class: "ahead", d: `M${now}L${ends(life.median)}` }),
    ],
    svg("polyline", { class: "past", points: history.map(([, at, health]) => `${x(at)},${y(health)}`).join(" ") }),
    svg("text", { x: MARGIN.left, y: height - 10 }, `Cycle ${number(first)}`),
    svg("text", { x: width - MARGIN.right, y: height - 10, "text-anchor": "end" }, number(last)));
}

export async function refreshBattery(car) {
  const tab = byId("battery-tab"), note = (text) => show(tab, el("p", { class: "card" }, text));
  if (!car.has_battery_model) return note("This car does not watch its battery: its config has no [battery] section.");
  const report = await ask("battery");
  if (report.soh == null) return note(NO_ESTIMATE[report.state]);
  const draw = (...plot) => show(tab,
    tiles(
      ["Health", percent(report.soh), `give or take ${number(100 * report.spread, 1)}, after ${number(report.cycles)} cycles`],
      lifeTile("Distance left", report.rul_km, "km") ?? ["Life left", "Not known", "It takes more history, and some wear"],
      lifeTile("Time left", report.rul_months, "months")),
    el("div", { class: "card trend" }, plot));
  // The plot is drawn to the size of its box, so the box comes first.
  if (!tab.querySelector(".trend")) draw();
  draw(trend(report, tab.querySelector(".trend").getBoundingClientRect()));
}
