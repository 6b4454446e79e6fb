import { ask } from "../shared/api.js";
import { el, show, svg } from "../shared/dom.js";
import { moment, number } from "../shared/words.js";
import { badge, note, pagedTable, reading } from "./parts.js";
import { link, withQuery } from "./route.js";

const STATES = {
  open: ["Taking uploads", "accent"],
  summing: ["Being summed", "accent"],
  published: ["Published", "good"],
  "rolled-back": ["Rolled back", "fair"],
  "too-few": ["Too few cars", "fair"],
  void: ["Sums out of range", "bad"],
  expired: ["Expired", "bad"],
};
const BATTERY = { accepted: "Accepted", worse: "Worse, refused", "too-few": "Too few cars", "out-of-range": "Out of range" };
const FEWEST_BARS = 12;

const figure = (value, digits) => (value == null ? null : number(value, digits));

/** A bar for each round, from zero, with the latest figure above. */
function chart(title, rows, key, digits) {
  const oldestFirst = rows.toReversed(), values = rows.map((row) => row[key]).filter((each) => each != null);
  const top = Math.max(0, ...values), span = top - Math.min(0, ...values) || 1;
  const y = (value) => (100 * (top - value)) / span;
  return el("div", { class: "card tile" },
    el("h3", {}, title),
    el("p", { class: "figure" }, el("b", {}, figure(values[0], digits) ?? "–")),
    svg("svg", { class: "bars", viewBox: `0 0 ${Math.max(FEWEST_BARS, rows.length)} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}, by round` },
      oldestFirst.map((row, at) => row[key] != null && svg("rect", {
        class: row.state === "published" ? "accent" : STATES[row.state][1],
        x: at + 0.1, width: 0.8, y: y(Math.max(0, row[key])), height: (100 * Math.abs(row[key])) / span,
      }, svg("title", {}, `Round ${row.round}: ${figure(row[key], digits)}`)))),
    el("p", { class: "quiet" }, `Rounds ${oldestFirst[0].round} to ${rows[0].round}`));
}

export async function rounds(seen, params) {
  const found = await ask(withQuery("rounds", params)), { rows } = found;
  return (view) => show(view,
    reading(found),
    rows.length > 0 && el("div", { class: "charts" },
      chart("Cohort size", rows, "cohort_size", 0),
      chart("Loss per visit", rows, "loss_per_visit", 3),
      chart("Epsilon so far, at one visit a round", rows, "epsilon_so_far", 1)),
    pagedTable([
      ["Round", (row) => el("a", { href: link("ledger", { block: row.height }) }, row.round)],
      ["State", (row) => badge(...STATES[row.state])],
      ["Opened", (row) => moment(row.opened_at), "wide"],
      ["Battery model", (row) => BATTERY[row.battery_verdict], "wide"],
      ["Cohort", (row) => figure(row.cohort_size), "figure"],
      ["Needed", (row) => figure(row.min_cohort), "figure wide"],
      ["Visits", (row) => figure(row.visits), "figure wide"],
      ["Loss", (row) => figure(row.loss_per_visit, 3), "figure"],
      ["Epsilon", (row) => figure(row.epsilon, 1), "figure wide"],
      ["So far", (row) => figure(row.epsilon_so_far, 1), "figure wide"],
    ], found, `No round yet. The next is due on ${moment(seen.next_round_at)}, if enough cars have enrolled.`, (row) => row.round),
    el("div", { class: "footer" },
      note("All of this is from the ledger. Visits and loss are worked out from noised sums, in which earlier rounds count too, ",
        `so a small fleet's loss can fall below zero. Epsilon is for one visit, at delta ${found.delta.toExponential()}.`),
      el("a", { class: "button", href: "api/rounds.csv", download: true }, "Export CSV")));
}
