// The driver's preferences, which the agent keeps, and this screen's colours.

import { byId } from "../shared/dom.js";

const RADIANS = Math.PI / 180;
const THEME = "cloudletchain-theme";

/** Good to some minutes. A head unit's browser seldom knows that it is night. */
function isSunUp({ latitude, longitude }, now) {
  const days = now / 86400;
  // The December solstice fell ten days before 1970.
  const declination = -23.44 * RADIANS * Math.cos((2 * Math.PI * (days + 10)) / 365.2422);
  const hourAngle = 2 * Math.PI * (days - 0.5) + longitude * RADIANS, north = latitude * RADIANS;
  return Math.sin(north) * Math.sin(declination) + Math.cos(north) * Math.cos(declination) * Math.cos(hourAngle) > 0;
}

export function applyTheme(car) {
  const chosen = byId("theme").value, page = document.documentElement;
  if (chosen !== "sun") page.dataset.theme = chosen;
  // In a tunnel there is no position, and the colours stay as they are.
  else if (car.reading) page.dataset.theme = isSunUp(car.reading, car.now) ? "day" : "night";
}

export function refreshSettings(car) {
  for (const [id, value] of [["value-of-time", car.value_of_time_per_hour], ["navigation", car.navigation]]) {
    if (document.activeElement !== byId(id)) byId(id).value = value;
  }
}

export function watchSettings(send, refreshNow) {
  const worth = byId("value-of-time"), theme = byId("theme");
  worth.onchange = () => worth.reportValidity() && send("preferences", { value_of_time_per_hour: worth.valueAsNumber });
  byId("navigation").onchange = (event) => send("preferences", { navigation: event.target.value });
  theme.value = localStorage.getItem(THEME) ?? "sun";
  theme.onchange = () => {
    localStorage.setItem(THEME, theme.value);
    refreshNow();
  };
}
