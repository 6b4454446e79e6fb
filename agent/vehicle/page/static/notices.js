// The state in the header, and the band below it for what the driver must not miss.

import { byId } from "../shared/dom.js";

const TAP_WARNING_MS = 8000;
let ofTap = { text: "", until: 0 };

export function say(tone, text) {
  const state = byId("state");
  state.className = tone;
  // A screen reader would repeat it otherwise.
  if (state.textContent !== text) state.textContent = text;
}

export function warn(...sentences) {
  const band = byId("warning");
  const text = [performance.now() < ofTap.until && ofTap.text, ...sentences].filter(Boolean).join(" ");
  band.hidden = !text;
  if (band.textContent !== text) band.textContent = text;
}

/** It outlasts the next few refreshes. */
export function warnOfTap(text) {
  ofTap = { text, until: document.hidden ? Infinity : performance.now() + TAP_WARNING_MS };
  warn();
}

// Go leaves for the navigation app, so a warning waits for the driver to come back.
document.addEventListener("visibilitychange", () => performance.now() < ofTap.until && warnOfTap(ofTap.text));
