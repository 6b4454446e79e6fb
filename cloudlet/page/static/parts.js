// What the sections are built from.

import { el } from "../shared/dom.js";
import { duration, moment, number, waitTone } from "../shared/words.js";
import { changed, route } from "./route.js";

export const ROWS = 50;

export const sum = (counts) => Object.values(counts).reduce((total, each) => total + each, 0);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const none = () => el("span", { class: "quiet" }, "–");

export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);

/** Isolated, so that a name written right to left cannot reorder what stands beside it. */
export const named = (name) => el("bdi", { class: "name" }, name);

export const hash = (digits, length = 12) => el("code", { title: digits }, digits.slice(0, length));

/** `now` is the cloudlet's, which in a simulation is far from the browser's. */
export const ago = (at, now) => (at == null ? none() : el("span", { title: moment(at) }, `${duration(now - at)} ago`));

export const wait = (minutes) => (minutes == null ? none() : el("b", { class: waitTone(minutes) }, `${minutes} min`));

export const note = (...words) => el("p", { class: "note quiet" }, words);

export const reading = ({ unread_blocks }) =>
  unread_blocks > 0 && note(`Reading the ledger: the newest ${counted(unread_blocks, "block")} will follow.`);

/** A column is its heading, a function from a row to its cell, and its classes: `figure` to align
 * right, and `wide` to be left out on a phone. */
export function table(columns, rows, keyOf = (row) => row.id) {
  return el("table", {},
    el("thead", {}, el("tr", {}, columns.map(([heading, , kind]) => el("th", { class: kind, scope: "col" }, heading)))),
    el("tbody", {}, rows.map((row) => el("tr", { "data-key": keyOf(row) },
      columns.map(([, cell, kind]) => el("td", { class: kind }, cell(row) ?? none()))))));
}

export function pagedTable(columns, { rows, total }, ifEmpty, keyOf) {
  const offset = Number(route().params.offset ?? 0);
  const step = (text, to, isThere) => el("a", { class: "button", href: isThere && changed({ offset: to || null }) }, text);
  const shown = rows.length ? `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}` : "";
  return el("div", { class: "card listing" },
    rows.length ? table(columns, rows, keyOf) : el("p", { class: "empty quiet" }, total ? "The list ends before here." : ifEmpty),
    (total > ROWS || offset > 0) && el("nav", { class: "pager", "aria-label": "Pages" },
      el("span", { class: "quiet" }, shown),
      step("Previous", Math.max(0, Math.min(offset, total) - ROWS), offset > 0),
      step("Next", offset + ROWS, offset + ROWS < total)));
}

/** Links that set one key of the address. A choice is its value, its words and its count. */
export function choices(key, options) {
  const chosen = route().params[key] ?? null;
  return el("div", { class: "choices" }, options.filter(([value, , count]) => count !== 0 || value === chosen).map(
    ([value, words, count]) => el("a", { href: changed({ [key]: value }), "aria-current": value === chosen && "true" },
      words, count != null && el("span", { class: "quiet" }, ` ${number(count)}`))));
}
