import { ask } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { ago, badge, choices, named, note, pagedTable, sum } from "./parts.js";
import { link, withQuery } from "./route.js";

const STATES = { blocked: "Blocked", quiet: "Quiet", unheard: "Never heard", heard: "Reporting" };
const VERSIONS_SHOWN = 5;

function stateBadge({ state, role }) {
  const absent = role === "station" ? "fair" : "quiet";
  return badge(STATES[state], { blocked: "bad", heard: "good", quiet: absent, unheard: `${absent} hollow` }[state]);
}

function audit({ failed_check, seen_at }) {
  if (failed_check) return el("b", { class: "bad" }, `Failed: ${failed_check}`);
  return seen_at == null ? null : "Clear";
}

export async function devices(seen, params) {
  const found = await ask(withQuery("devices", params));
  const roles = params.role ? [seen.devices[params.role]] : Object.values(seen.devices);
  const counts = Object.entries(STATES).map(([state, words]) => [state, words, sum(roles.map((each) => each[state]))]);
  const versions = Object.entries(seen.versions).sort(([, a], [, b]) => b - a).slice(0, VERSIONS_SHOWN);
  return (view) => show(view,
    el("div", { class: "filters" },
      choices("state", [[null, "All", sum(roles.map(sum))], ...counts]),
      choices("role", [[null, "Any role"], ["vehicle", "Vehicles"], ["station", "Stations"]]),
      versions.length > 1 && choices("q", [[null, "Any version"], ...versions.map(([name, count]) => [name, `v${name}`, count])])),
    pagedTable([
      ["Device", (row) => [
        el("a", { href: link("ledger", { q: row.id }) }, row.id),
        row.name && el("span", { class: "quiet wide" }, " ", named(row.name)),
        row.version && el("small", { class: "quiet narrow" }, `v${row.version}`),
      ]],
      ["State", (row) => [stateBadge(row), row.failed_check && el("small", { class: "narrow" }, audit(row))]],
      ["Role", (row) => (row.role === "station" ? "Station" : "Vehicle"), "wide"],
      ["Audit", audit, "wide"],
      ["Version", (row) => row.version, "wide"],
      ["Last seen", (row) => ago(row.seen_at, found.now), "figure"],
    ], found, "No device matches."),
    note("A device reports every ten minutes while it is online, so a parked car may be quiet. ",
      "A blocked one uploads nothing until ", el("code", {}, "cloudletchain audit clear"), "."));
}
