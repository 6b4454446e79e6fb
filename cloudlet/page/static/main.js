// Keeps the header and the open section up to date, and says when the cloudlet does not answer.

import { Refusal, ask, keepFresh } from "../shared/api.js";
import { byId, el, show } from "../shared/dom.js";
import { moment } from "../shared/words.js";
import { devices } from "./devices.js";
import { ledger } from "./ledger.js";
import { overview, worst } from "./overview.js";
import { rounds } from "./rounds.js";
import { changed, link, route, withQuery } from "./route.js";
import { stations } from "./stations.js";

const EVERY_MS = 3000;
// Each takes the overview and the address's choices, and gives a function that draws it.
const SECTIONS = { overview, stations, devices, rounds, ledger };

let seen;
// By section. One that is opened during a fault still holds what it last drew.
const drawnAt = {};

// Not the name itself, or the browser would scroll to it.
const boxOf = (section) => byId(`section-${section}`);

function opened() {
  const { section, params } = route();
  return { section: Object.hasOwn(SECTIONS, section) ? section : "overview", params };
}

function showTabs() {
  const problems = seen?.problems ?? [];
  show(byId("tabs"), Object.keys(SECTIONS).map((name) =>
    el("a", { href: link(name), "aria-current": name === opened().section && "page" },
      name[0].toUpperCase() + name.slice(1),
      name === "overview" && problems.length > 0 && el("span", { class: `count ${worst(problems)}` }, problems.length))));
}

function showSection() {
  const { section, params } = opened(), box = boxOf(section), search = box.querySelector("input");
  for (const name of Object.keys(SECTIONS)) boxOf(name).hidden = name !== section;
  if (search && search.value !== (params.q ?? "")) search.value = params.q ?? "";
  box.querySelector("[data-export]")?.setAttribute("href", withQuery(`api/${section}.csv`, { ...params, offset: null }));
  showTabs();
}

function showFault(words, isStale = false) {
  show(byId("fault"), words);
  byId("fault").hidden = !words;
  document.body.classList.toggle("stale", isStale);
}

async function refresh() {
  const address = location.hash, { section, params } = opened();
  seen = await ask("overview");
  const { id, version, federation } = seen.status, count = seen.problems.length;
  document.title = `${count ? `(${count}) ` : ""}${id} · CloudletChain`;
  show(byId("who"), id, el("small", { class: "quiet" }, `federation ${federation.slice(0, 8)} · v${version}`));
  show(byId("clock"), el("span", { class: "pulse" }), moment(seen.now));
  showTabs();
  const draw = await SECTIONS[section](seen, params);
  if (address === location.hash) {
    draw(boxOf(section).querySelector(".view"));
    drawnAt[section] = seen.now;
  }
  showFault(null);
}

function onFault(fault) {
  const at = drawnAt[opened().section], since = at ? ` What is shown is from ${moment(at)}.` : "";
  if (fault instanceof Refusal) return showFault(`The cloudlet refused: ${fault.message}.`, true);
  document.title = `No answer · ${seen?.status.id ?? "CloudletChain"}`;
  showFault(`${seen?.status.id ?? "The cloudlet"} has stopped answering.${since} Trying again.`, true);
}

const refreshNow = keepFresh(refresh, onFault, EVERY_MS);

function follow() {
  showSection();
  refreshNow();
}

addEventListener("hashchange", () => {
  follow();
  if (opened().params.station) byId("map").scrollIntoView({ block: "nearest" });
  else if (opened().section !== "overview") scrollTo(0, 0);
});
for (const form of document.forms) {
  form.onsubmit = (event) => event.preventDefault();
  form.q.oninput = () => {
    history.replaceState(null, "", changed({ q: form.q.value, block: null }));
    follow();
  };
}

const root = document.documentElement;
root.dataset.theme = localStorage.theme ?? "";
byId("theme").onclick = () => {
  const byDefault = matchMedia("(prefers-color-scheme: dark)").matches ? "night" : "day";
  const next = (root.dataset.theme || byDefault) === "night" ? "day" : "night";
  localStorage.theme = root.dataset.theme = next === byDefault ? "" : next;
};
showSection();
