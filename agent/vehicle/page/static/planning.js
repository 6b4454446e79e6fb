// The form for planning from another place.

import { byId } from "../shared/dom.js";

const DEGREES = String.raw`([+-]?\d+(?:\.\d+)?)`;
const TYPED_PLACE = new RegExp(String.raw`^\s*\(?${DEGREES}\s*[,;\s]\s*${DEGREES}\)?\s*$`);
const LEVELS = ["charge", "fuel"];

export class Planning {
  isOpen = false;
  place = null;

  constructor(onChange, onTyped) {
    const field = byId("plan-place");
    byId("plan").onsubmit = (event) => event.preventDefault();
    field.onchange = () => {
      const [latitude, longitude] = (TYPED_PLACE.exec(field.value) ?? []).slice(1).map(Number);
      const isPlace = Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180;
      field.setCustomValidity(isPlace ? "" : "Type degrees with a decimal point, such as 56.46, -2.97");
      if (field.reportValidity()) onTyped({ latitude, longitude });
    };
    for (const level of LEVELS) {
      byId(`plan-${level}`).oninput = () => this.#showLevels();
      byId(`plan-${level}`).onchange = onChange;
    }
  }

  #showLevels() {
    for (const level of LEVELS) byId(`plan-${level}-shown`).value = `${byId(`plan-${level}`).value}%`;
  }

  /** With the car's own levels, where it has any. */
  open(car) {
    this.isOpen = true;
    byId("plan").hidden = false;
    byId("plan-tank").hidden = !car.has_tank;
    for (const level of LEVELS) byId(`plan-${level}`).value = 100 * (car.reading?.[`${level}_level`] ?? 0.3);
    this.#showLevels();
  }

  close() {
    this.isOpen = false;
    this.place = null;
    byId("plan").hidden = true;
    byId("plan-place").value = "";
  }

  moveTo(place) {
    this.place = place;
    byId("plan-place").value = `${place.latitude.toFixed(4)}, ${place.longitude.toFixed(4)}`;
    byId("plan-place").setCustomValidity("");
  }

  /** As the API takes it, or null. */
  get plan() {
    const [charge_level, fuel_level] = LEVELS.map((level) => byId(`plan-${level}`).value / 100);
    return this.place && { ...this.place, charge_level, fuel_level };
  }
}
