// One station in the list.

import { el } from "../shared/dom.js";
import { duration, number, waitTone } from "../shared/words.js";

const NAVIGATION = {
  geo: (place) => `geo:${place}?q=${place}`,
  apple: (place) => `https://maps.apple.com/?daddr=${place}&dirflg=d`,
  google: (place) => `https://www.google.com/maps/dir/?api=1&destination=${place}&travelmode=driving`,
  waze: (place) => `https://waze.com/ul?ll=${place}&navigate=yes`,
};
const PRODUCTS = { type1: "Type 1", type2: "Type 2", chademo: "CHAdeMO", gbt: "GB/T", b7_premium: "B7 premium" };

export const toneOf = (entry) => (entry.kind === "fuel" ? "fuel" : "accent");
const money = (value) => number(value, 2);

function figure(value, unit, name, tone) {
  return el("span", {}, el("b", { class: tone }, value, unit && el("small", {}, ` ${unit}`)), el("small", {}, name));
}

function parts(entry) {
  const { costs, product } = entry, unit = entry.kind === "fuel" ? "l" : "kWh";
  return el("p", { class: "parts quiet" },
    `${number(entry.distance_km, 1)} km away. ${number(entry.amount)} ${unit} at ${money(product.price)}. `,
    `Energy ${money(costs.energy)}, fees ${money(costs.fees + costs.parking)} `,
    `and your time ${money(costs.driving + costs.waiting + costs.service)} come to `,
    el("b", {}, `${money(100 * entry.cost_per_km)} per 100 km`), `. Heard ${duration(entry.age_s)} ago.`);
}

/** A link, so that the same tap opens the navigation app even if the claim cannot be sent. */
function goButton(entry, { navigation, isClaimed, onGo }) {
  const href = NAVIGATION[navigation]?.(`${entry.latitude.toFixed(6)},${entry.longitude.toFixed(6)}`);
  if (!href && !onGo) return null;
  const text = onGo ? "Go" : "Route";
  return el(href ? "a" : "button", {
    class: `button go${isClaimed ? " claimed" : ""}${onGo ? "" : " planned"}`,
    href,
    target: href?.startsWith("http") && "_blank",
    rel: href && "noreferrer",
    "aria-label": `${text} to ${entry.station}`,
    onclick: onGo,
  }, text);
}

export function entryView(entry, rank, options) {
  const { costs, product } = entry, isFuel = entry.kind === "fuel";
  const name = PRODUCTS[product.name] ?? product.name.toUpperCase();
  return el("li", { class: `card stop${options.isSelected ? " selected" : ""}`, "data-key": entry.station_id },
    el("button", { class: "about", "aria-expanded": String(options.isSelected), onclick: options.onSelect },
      el("span", { class: `rank ${toneOf(entry)}${isFuel ? " square" : ""}` }, el("b", {}, rank)),
      el("span", { class: "title" },
        el("bdi", {}, entry.station),
        el("small", {}, isFuel ? name : `${name} · ${number(product.power_kw)} kW`),
        entry.uses_reserve && el("small", { class: "bad" }, "uses the reserve")),
      el("span", { class: "figures" },
        figure(number(entry.drive_min), "min", "drive"),
        figure(number(entry.wait_min), "min", "wait", waitTone(entry.wait_min)),
        figure(number(entry.service_min), "min", isFuel ? "fill" : "charge"),
        figure(money(costs.energy + costs.fees + costs.parking), null, `for ${number(entry.range_gained_km)} km`))),
    goButton(entry, options),
    options.isSelected && parts(entry));
}
