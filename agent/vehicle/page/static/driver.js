// The driver's page: its tabs, and the one loop that keeps the open tab fresh.

import { Refusal, ask, keepFresh } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { number } from "../shared/words.js";
import { refreshBattery } from "./battery.js";
import { say, warn, warnOfTap } from "./notices.js";
import { refreshPrivacy } from "./privacy.js";
import { applyTheme, refreshSettings, watchSettings } from "./settings.js";
import { Stops } from "./stops.js";

const EVERY_MS = 2000;

const refreshNow = keepFresh(refresh, onFault, EVERY_MS);
const stops = new Stops(refreshNow, send);
const TABS = {
  stops: (car) => stops.refresh(car),
  battery: refreshBattery,
  privacy: refreshPrivacy,
  settings: refreshSettings,
};

const openTab = () => Object.keys(TABS).find((name) => location.hash === `#${name}`) ?? "stops";

/** For what the driver has asked for, and has to hear of if it fails. */
async function send(path, body) {
  try {
    await ask(path, body);
  } catch (error) {
    warnOfTap(`Not done: ${error instanceof Refusal ? error.message : "the agent does not answer"}.`);
  }
  refreshNow();
}

function levelsOf(reading) {
  const levels = [["Charge", reading?.charge_level], ["Fuel", reading?.fuel_level]];
  return levels.filter(([, level]) => level != null).map(([name, level]) => `${name} ${number(100 * level)}%`).join(" · ");
}

async function refresh() {
  if (openTab() === "stops") stops.doubtIfOld();
  const car = await ask("car"), tab = openTab();
  applyTheme(car);
  byId("levels").textContent = levelsOf(car.reading);
  if (tab !== "stops") {
    say(...(car.online ? ["good", "Online"] : ["fair", "Offline"]));
    warn();
  }
  await TABS[tab](car);
}

function onFault(error) {
  const isAnswer = error instanceof Refusal;
  say("bad", isAnswer ? "No list" : "No agent");
  warn(isAnswer ? `${error.message}.` : "The car’s agent does not answer.", openTab() === "stops" && stops.markOld());
}

function showTab() {
  for (const name of Object.keys(TABS)) {
    byId(`${name}-tab`).hidden = name !== openTab();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === openTab() ? "page" : null;
  }
  refreshNow();
}

watchSettings(send, refreshNow);
// A refresh from before the phone slept may still be waiting for its answer.
document.addEventListener("visibilitychange", () => openTab() === "stops" && stops.doubtIfOld());
addEventListener("hashchange", showTab);
showTab();
