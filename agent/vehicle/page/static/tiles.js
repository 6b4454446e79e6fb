// Large figures, side by side.

import { el } from "../shared/dom.js";

/** Each is a name, a figure, a note and perhaps a tone. */
export const tiles = (...each) =>
  el("div", { class: "tiles" }, each.filter(Boolean).map(([name, figure, note, tone]) =>
    el("div", { class: "card" }, name, el("b", { class: tone }, figure), el("small", {}, note))));
