import { ask } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { ago, badge, choices, named, note, pagedTable, sum, wait } from "./parts.js";
import { changed, link, withQuery } from "./route.js";

const STATES = {
  silent: ["No offers", "bad"],
  open: ["Open", "good"],
  closed: ["Closed", "quiet"],
  elsewhere: ["Elsewhere", "quiet hollow"],
  vacant: ["Not enrolled", "quiet hollow"],
};

export const stationBadge = (row) => badge(...STATES[row.state]);

export async function stations(seen, params) {
  const found = await ask(withQuery("stations", params));
  const counts = Object.entries(STATES).map(([state, [words]]) => [state, words, seen.stations[state]]);
  return (view) => show(view,
    el("div", { class: "filters" },
      choices("state", [[null, "All", sum(seen.stations)], ...counts]),
      params.zone && choices("zone", [[null, "Every zone"], [params.zone, params.zone]])),
    pagedTable([
      ["Station", (row) => el("a", { href: link("overview", { zone: row.zone, station: row.id }) }, named(row.name ?? row.id))],
      ["State", stationBadge],
      ["Id", (row) => row.id, "wide"],
      ["Zone", (row) => el("a", { href: changed({ zone: row.zone }) }, row.zone), "wide"],
      ["Kind", (row) => (row.kind === "fuel" ? "Fuel" : "Charger"), "wide"],
      ["Ports", (row) => row.ports, "figure wide"],
      ["Wait", (row) => wait(row.wait_min), "figure"],
      ["Last offer", (row) => ago(row.offered_at, found.now), "figure wide"],
    ], found, "No station matches."),
    note("Names and waits come from live offers, which a cloudlet gets only for the zones that it serves. ",
      "The wait is that of the busiest bank, for a car that arrives now."));
}
