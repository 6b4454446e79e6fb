// What has left this car, from the audit log.

import { ask } from "../shared/api.js";
import { byId, el, show } from "../shared/dom.js";
import { moment, number } from "../shared/words.js";
import { tiles } from "./tiles.js";

const SHOWN = 50;

function inWords({ subject, outcome }) {
  if (outcome === "passed") {
    return subject === "upload"
      ? ["good", "Cleared to leave, noised and encrypted"]
      : ["good", "Battery update cleared for the next upload"];
  }
  return { failed: ["bad", "Blocked by the audit"], refused: ["fair", "Held back"], cleared: ["accent", "Block lifted"] }[outcome];
}

function line(verdict) {
  const [tone, words] = inWords(verdict);
  return el("li", {}, el("span", {}, el("b", { class: tone }, words), `: ${verdict.detail}`), el("small", {}, moment(verdict.at)));
}

export async function refreshPrivacy(car) {
  const { verdicts, failure, visits, battery } = await ask("audit");
  show(byId("privacy-tab"),
    tiles(
      failure ? ["Audit", "Blocked", "Nothing is uploaded until it is cleared", "bad"] : ["Audit", "No fault", "It checks each upload first", "good"],
      ["Uploads", number(visits.uploads), `${number(visits.visits_used)} visits used, ${number(visits.visits_waiting)} waiting`],
      ["Each visit", `ε ${number(visits.epsilon_per_visit, 1)}`, `ε ${number(visits.epsilon_all_visits)} for all at once`],
      battery && ["Battery signals", `ε ${number(battery.epsilon_spent, 1)}`, `of at most ${number(battery.epsilon_limit)}`]),
    el("section", { class: "card" },
      el("h2", {}, "What left this car"),
      el("ul", { class: "log" }, verdicts.length ? verdicts.slice(-SHOWN).reverse().map(line) : el("li", {}, "No upload yet."))),
    el("p", { class: "card quiet" },
      "Cloudlets also see which zones this car asks about, and when; its version; and whether its audit has failed. ",
      "A claim is sealed to its station, with no name. Route, charge level and battery signals stay in the car",
      car.uses_road_server ? el("b", { class: "fair" }, ", but the routing server is sent the car’s position.") : ", as does its position."));
}
