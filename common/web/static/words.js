// Figures as people read them.

export const number = (value, digits = 0) =>
  value.toLocaleString(undefined, { minimumFractionDigits: digits, maximumFractionDigits: digits });

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 1.5 * each) ?? [1, "s"];
  return `${number(Math.max(0, seconds) / size)} ${unit}`;
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** For a wait, which is also always given as a figure. */
export const waitTone = (minutes) => (minutes < 3 ? "good" : minutes < 15 ? "fair" : "bad");
