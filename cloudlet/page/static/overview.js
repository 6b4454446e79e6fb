// The first screen: is anything wrong?

import { ask } from "../shared/api.js";
import { byId, el, show } from "../shared/dom.js";
import { duration, number } from "../shared/words.js";
import { showAtlas } from "./atlas.js";
import { badge, counted, named, sum, table, wait } from "./parts.js";
import { link, withQuery } from "./route.js";

const LONGEST_WAITS = 8;

export const worst = (problems) => problems[0]?.level ?? "good";

function verdict({ problems }) {
  const tone = worst(problems);
  const heading = problems.length ? `${counted(problems.length, "thing")} need${problems.length === 1 ? "s" : ""} attention` : "All is well";
  return el("div", { class: `card verdict ${tone}` },
    el("h2", {}, el("span", { class: "sign", "aria-hidden": "true" }, el("span", {}, problems.length ? "!" : "✓")), heading),
    problems.length
      ? el("ul", {}, problems.map(({ level, text, link: to }) =>
        el("li", { class: level }, to ? el("a", { href: `#${to}` }, text) : el("span", {}, text))))
      : el("p", { class: "quiet" }, "This cloudlet has nothing to report."));
}

const tile = (title, figure, of, detail, tone, href) =>
  el(href ? "a" : "div", { class: "card tile", href },
    el("h3", {}, title),
    el("p", { class: "figure" }, el("b", { class: tone }, figure), of && el("span", { class: "quiet" }, ` ${of}`)),
    el("p", { class: "quiet" }, detail));

const headcountTone = ({ heard, members, needed }) => (heard < needed ? "bad" : heard < members ? "fair" : null);

function roundTile({ round, next_round_at, now, status }) {
  if (round) {
    const detail = round.has_cohort || now > round.closes_at ? "Closed, and being summed" : `Closes in ${duration(round.closes_at - now)}`;
    return tile(`Round ${round.round}`, number(round.uploads), `uploads, ${number(round.min_cohort)} needed`, detail, null, link("rounds"));
  }
  const model = status.model_round < 0 ? "Reference" : `Round ${status.model_round}`;
  return tile("Model in use", model, null, `Next round in ${duration(next_round_at - now)}`, null, link("rounds"));
}

function tiles(seen) {
  const { validators, committee, stations, devices, status } = seen;
  const offering = stations.open + stations.closed, all = sum(devices.vehicle) + sum(devices.station);
  const blocked = devices.vehicle.blocked + devices.station.blocked;
  return [
    tile("Cloudlets heard", validators.heard, `of ${validators.members}`,
      `Needs ${validators.needed} · block ${number(status.height)}`, headcountTone(validators), link("ledger")),
    tile("Committee heard", committee.heard, `of ${committee.members}`,
      `Needs ${committee.needed} · epoch ${seen.key_epoch}`, headcountTone(committee)),
    tile("Stations offering here", number(offering), `of ${number(offering + stations.silent)}`,
      `${number(sum(stations))} in the federation`, stations.silent > 0 && "fair", link("stations")),
    tile("Devices reporting", number(devices.vehicle.heard + devices.station.heard), `of ${number(all)}`,
      el("span", { class: blocked > 0 && "bad" }, `${blocked ? number(blocked) : "None"} blocked by an audit`), null, link("devices")),
    roundTile(seen),
  ];
}

function cloudlets({ peers, status }) {
  const state = (peer) => {
    if (!peer.is_validator) return badge("Joining", "quiet");
    return peer.is_heard ? badge(peer.id === status.id ? "This one" : "Heard", "good") : badge("Silent", "bad");
  };
  return el("div", { class: "card listing", id: "cloudlets" }, table([
    ["Cloudlet", (peer) => el("a", { href: link("ledger", { q: peer.id }) }, peer.id)],
    ["State", state],
    ["Committee", (peer) => (peer.is_on_committee ? "Yes" : "No"), "wide"],
    ["Zones", (peer) => number(peer.zones), "figure"],
    ["Height", (peer) => (peer.height == null ? null : number(peer.height)), "figure"],
  ], peers));
}

function longestWaits({ rows }) {
  return el("div", { class: "card listing", id: "waits" },
    table([
      ["Longest waits here", (row) => el("a", { href: link("overview", { zone: row.zone, station: row.id }) }, named(row.name))],
      ["Now", (row) => wait(row.wait_min), "figure"],
    ], rows),
    !rows.length && el("p", { class: "empty quiet" }, "No live waits here."));
}

export async function overview(seen, params) {
  const [atlas, waits] = await Promise.all([
    ask(withQuery("map", { zone: params.zone })),
    ask(withQuery("stations", { state: "open", limit: LONGEST_WAITS })),
  ]);
  return () => {
    show(byId("verdict"), verdict(seen));
    show(byId("tiles"), tiles(seen));
    show(byId("side"), cloudlets(seen), longestWaits(waits));
    showAtlas(atlas, seen, params);
  };
}
