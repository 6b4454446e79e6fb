// Zones and stations on the map.

import { byId, el, show } from "../shared/dom.js";
import { PlainMap } from "../shared/map.js";
import { number, waitTone } from "../shared/words.js";
import { ago, counted, named, wait } from "./parts.js";
import { link } from "./route.js";
import { stationBadge } from "./stations.js";

// How far a zone's outline stands off its stations, as a share of its width.
const MARGIN = 0.055;
const LEAST_MARGIN_DEGREES = 0.001;
const LEGEND = [
  ["good", "Under 3 min"], ["fair", "Under 15"], ["bad", "Longer"], ["bad hollow", "No offers"],
  ["quiet", "Closed"], ["quiet hollow", "No live wait here"], ["quiet square", "Fuel"],
];

// Where a tap on each marker leads.
let targets = new Map(), focusedZone;
const map = new PlainMap(byId("map"), (_, id) => (location.hash = link("overview", targets.get(id))));

/** The convex hull, by Andrew's monotone chain. */
function hull(places) {
  const sorted = places.toSorted((a, b) => a.longitude - b.longitude || a.latitude - b.latitude);
  const turn = (a, b, c) =>
    (b.longitude - a.longitude) * (c.latitude - a.latitude) - (b.latitude - a.latitude) * (c.longitude - a.longitude);
  return [sorted, sorted.toReversed()].flatMap((side) => {
    const corners = [];
    for (const place of side) {
      while (corners.length > 1 && turn(corners.at(-2), corners.at(-1), place) <= 0) corners.pop();
      corners.push(place);
    }
    return corners.slice(0, -1);
  });
}

function outline(sites) {
  const stretch = 1 / Math.max(0.1, Math.cos((sites[0].latitude * Math.PI) / 180));
  const span = (key) => Math.max(...sites.map((site) => site[key])) - Math.min(...sites.map((site) => site[key]));
  const margin = Math.max(LEAST_MARGIN_DEGREES, MARGIN * Math.max(span("latitude"), span("longitude") / stretch));
  const angles = Array.from({ length: 12 }, (_, at) => (at * Math.PI) / 6);
  return hull(sites.flatMap(({ latitude, longitude }) => angles.map((angle) => ({
    latitude: latitude + margin * Math.sin(angle), longitude: longitude + margin * stretch * Math.cos(angle),
  }))));
}

function stationMarker(row, chosen) {
  const { id, latitude, longitude, state, wait_min } = row;
  const tone = { open: waitTone(wait_min), silent: "bad hollow", closed: "quiet" }[state] ?? "quiet hollow";
  return {
    id, latitude, longitude, tone, title: row.name ?? id, selected: id === chosen,
    shape: row.kind === "fuel" && "square", label: wait_min || null, radius: wait_min ? 12 : 6,
  };
}

function zoneMarker({ id, latitude, longitude, silent, longest_wait_min }) {
  const tone = silent ? "bad hollow" : longest_wait_min == null ? "quiet hollow" : waitTone(longest_wait_min);
  return { id: `zone ${id}`, latitude, longitude, tone, title: id, shape: "diamond", radius: 5 };
}

// The map draws only so many, and the first on top.
const urgency = (zone) => (zone.silent ? 1000 : (zone.longest_wait_min ?? -1));

function chosenCard(zone, station, now) {
  const servers = new Intl.ListFormat("en-GB").format(zone.servers);
  return el("div", { class: "card chosen" },
    el("a", { class: "close", href: link("overview"), "aria-label": "Close" }, "×"),
    station && [
      el("h3", {}, named(station.name ?? station.id)),
      el("p", {}, stationBadge(station), station.wait_min != null && [" · wait ", wait(station.wait_min)]),
      station.name && el("p", { class: "quiet" }, `${station.id} · ${counted(station.ports, station.kind === "fuel" ? "pump" : "port")} · `, ago(station.offered_at, now)),
    ],
    el("p", {}, el("a", { href: link("stations", { zone: zone.id }) }, zone.id), ` has ${counted(zone.sites, "site")}.`),
    el("p", { class: "quiet" }, zone.is_served ? `Served by ${servers}.` : `No live waits here: they are on ${servers}.`));
}

function coverage({ zones, zones_served }, isWhole) {
  if (!zones) return "The ledger has no sites yet.";
  const served = zones_served === zones
    ? "This cloudlet serves every zone."
    : `This cloudlet serves ${number(zones_served)} of ${counted(zones, "zone")}, and has no live waits for the rest.`;
  return isWhole ? served : `${served} A diamond is a zone: choose one to see its stations.`;
}

export function showAtlas({ zones, stations, is_whole }, seen, params) {
  const sitesIn = Map.groupBy(stations, (row) => row.zone);
  const [drawn, folded] = [true, false].map((isDrawn) => zones.filter(({ id }) => sitesIn.has(id) === isDrawn));
  const zone = zones.find(({ id }) => id === params.zone);
  targets = new Map([
    ...stations.map((row) => [row.id, { zone: row.zone, station: row.id }]),
    ...folded.map(({ id }) => [`zone ${id}`, { zone: id }]),
  ]);
  const areas = drawn.map(({ id, is_served }) => ({ corners: outline(sitesIn.get(id)), tone: is_served ? "accent" : "quiet unserved" }));
  map.show({
    markers: [
      ...stations.map((row) => stationMarker(row, params.station)),
      ...folded.sort((a, b) => urgency(b) - urgency(a)).map(zoneMarker),
    ],
    areas,
    focus: stations.length ? stations : zones,
  });
  if (!is_whole && zone && zone.id !== focusedZone) map.refit();
  focusedZone = zone?.id;
  show(byId("chosen"), zone && chosenCard(zone, stations.find(({ id }) => id === params.station), seen.now));
  show(byId("legend"),
    el("ul", {}, LEGEND.map(([tone, words]) => el("li", {}, el("span", { class: `key ${tone}` }), words))),
    el("p", { class: "quiet" }, coverage(seen, is_whole)));
}
