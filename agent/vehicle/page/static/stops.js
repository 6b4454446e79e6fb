// The ranked list beside its map.

import { ask } from "../shared/api.js";
import { byId, el, show } from "../shared/dom.js";
import { PlainMap } from "../shared/map.js";
import { duration } from "../shared/words.js";
import { entryView, toneOf } from "./entry.js";
import { say, warn } from "./notices.js";
import { Planning } from "./planning.js";

const LISTED = 12;
const IN_FOCUS = 5;
// A screen that is always on would otherwise follow lists, and pay for them, all day.
const PAUSE_AFTER_MS = 15 * 60 * 1000;
// A first list takes a moment, which is not worth a warning.
const CONNECTING_MS = 3000;
const ASK_AGAIN_MS = 250;
// A few refreshes. Past this, the list is from before the page was last out of view.
const LIVE_FOR_S = 10;
const MODES_PX = 36;
const NOTHING = { ranked: [], excluded: {}, live: false };
// The first stands still while a phone sleeps, and the second can be set back.
const clocks = () => [performance.now(), Date.now()];
const secondsSince = (then) => Math.max(...clocks().map((now, at) => now - then[at])) / 1000;

export class Stops {
  #car;
  #list = NOTHING;
  #listedAt = [0, 0];
  #waitingSince = null;
  #touchedAt = performance.now();
  #selected = null;
  #kind = null;
  #landmarks = null;

  constructor(refreshNow, send) {
    this.refreshNow = refreshNow;
    this.send = send;
    this.map = new PlainMap(byId("map"), (place, id) => this.#onTap(place, id));
    this.planning = new Planning(refreshNow, (place) => {
      this.#planFrom(place);
      this.map.refit();
    });
    for (const type of ["pointerdown", "keydown"]) {
      addEventListener(type, () => {
        if (this.#isPaused) refreshNow();
        this.#touchedAt = performance.now();
      });
    }
  }

  get #isPaused() {
    return !this.#car?.claim && performance.now() - this.#touchedAt > PAUSE_AFTER_MS;
  }

  /** Call before asking for anything, as the answer may be long in coming. */
  doubtIfOld() {
    if (!this.#list.live || secondsSince(this.#listedAt) < LIVE_FOR_S) return;
    say("fair", "Old list");
    warn(this.markOld());
  }

  async refresh(car) {
    const hasFoundItself = car.reading && this.#car && !this.#car.reading;
    this.#car = car;
    if (!car.reading && !this.planning.isOpen) this.planning.open(car);
    if (hasFoundItself && !this.planning.place) this.planning.close();
    const plan = this.planning.plan;
    if (!plan && !car.reading) {
      this.#landmarks ??= await ask("landmarks");
      this.#rest("No position", "The car gives no position and charge level. Plan from a point instead.");
    } else if (this.#isPaused) {
      this.#rest("Paused", "Paused to save data. Touch the screen to find a stop.");
    } else {
      const list = await ask("recommend", { plan });
      // A list from a plan that has since been left must get neither buttons that claim nor another start.
      if (JSON.stringify(plan) !== JSON.stringify(this.planning.plan)) return;
      [this.#list, this.#listedAt] = [list, clocks()];
      this.#tellAge();
    }
    this.#draw();
  }

  #rest(state, why) {
    [this.#list, this.#waitingSince] = [NOTHING, null];
    say("fair", state);
    warn(why);
  }

  #tellAge() {
    const { live, roads } = this.#list, now = performance.now();
    const isWhole = live && roads !== "pending";
    this.#waitingSince = isWhole ? null : (this.#waitingSince ?? now);
    const isConnecting = !isWhole && this.#car.online && now - this.#waitingSince < CONNECTING_MS;
    if (isConnecting) setTimeout(this.refreshNow, ASK_AGAIN_MS);
    if (live || isConnecting) {
      say(...(live ? ["good", "Live"] : ["fair", "Connecting"]));
      warn();
    } else {
      say("fair", this.#list.ranked.length ? "Old list" : "No list");
      warn(this.#car.online ? "No cloudlet answers." : "No network.", this.markOld());
    }
  }

  /** Returns how old the list is, in words, if there is one. */
  markOld() {
    this.#list = { ...this.#list, live: false };
    byId("list").className = "old";
    if (!this.#list.ranked.length) return null;
    const ageS = Math.max(...this.#entries.slice(0, LISTED).map((each) => each.age_s));
    return `This list is ${duration(ageS + secondsSince(this.#listedAt))} old: waits and prices may have changed.`;
  }

  get #entries() {
    const ofKind = this.#list.ranked.filter((each) => each.kind === this.#kind);
    return ofKind.length ? ofKind : this.#list.ranked;
  }

  #planFrom(place) {
    this.planning.moveTo(place);
    this.#startAfresh();
  }

  #startAfresh() {
    [this.#list, this.#selected] = [NOTHING, null];
    this.#draw();
    this.refreshNow();
  }

  #onTap(place, id) {
    if (id) {
      this.#select(id);
      document.querySelector(".stop.selected")?.scrollIntoView({ block: "nearest" });
    } else if (this.planning.isOpen) {
      this.#planFrom(place);
    }
  }

  #select(id) {
    this.#selected = id === this.#selected ? null : id;
    this.#draw();
  }

  #togglePlanning() {
    if (this.planning.isOpen) {
      this.planning.close();
      this.#startAfresh();
      this.map.refit();
    } else {
      this.planning.open(this.#car);
      this.#draw();
    }
  }

  #modes() {
    const button = (text, isOn, onclick) => el("button", { "aria-pressed": String(isOn), onclick }, text);
    const isMixed = new Set(this.#list.ranked.map((each) => each.kind)).size > 1;
    const only = (text, kind) => button(text, this.#kind === kind, () => {
      this.#kind = this.#kind === kind ? null : kind;
      this.#draw();
    });
    return [
      this.#car.reading && button("Plan", this.planning.isOpen, () => this.#togglePlanning()),
      isMixed && [only("Charge", "charger"), only("Fuel", "fuel")],
    ];
  }

  #heading() {
    const claim = this.#car.claim;
    if (!claim) return null;
    const name = this.#list.ranked.find((each) => each.station_id === claim.station_id)?.station;
    return el("div", { class: "card" },
      el("p", {}, "Heading for ", el("b", {}, el("bdi", {}, name ?? claim.station_id)),
        el("small", {}, claim.is_sent ? "Claim sent" : "Claim about to leave")),
      el("button", { onclick: () => this.send("claim", {}) }, "Cancel"));
  }

  #draw() {
    const car = this.#car, entries = this.#entries, planned = this.planning.place;
    const claimed = car.claim?.station_id;
    const rows = entries.map((entry, at) => (at < LISTED || entry.station_id === this.#selected) && entryView(entry, at + 1, {
      navigation: car.navigation,
      isClaimed: entry.station_id === claimed,
      isSelected: entry.station_id === this.#selected,
      onSelect: () => this.#select(entry.station_id),
      // From a planned place, nobody can say when the car would arrive.
      onGo: planned ? null : () => void this.send("claim", { station: entry.station_id }),
    }));
    const leftOut = Object.entries(this.#list.excluded).map(([reason, count]) => `${count} ${reason}`);
    show(byId("modes"), this.#modes());
    show(byId("heading"), this.#heading());
    show(byId("list"), rows);
    byId("list").className = this.#list.live ? "" : "old";
    byId("left-out").textContent = [
      this.#list.live && !entries.length && "No station to recommend.",
      leftOut.length && `Left out: ${leftOut.join(", ")}.`,
      entries.length && this.#list.roads !== "routed" && "Drives are estimated from the straight line.",
    ].filter(Boolean).join(" ");
    this.#drawMap(planned ?? car.reading, entries, this.#selected ?? claimed);
  }

  #drawMap(origin, entries, chosenId) {
    const stations = entries.map((entry, at) => ({
      ...entry,
      id: entry.station_id,
      title: entry.station,
      label: at < IN_FOCUS || entry.station_id === chosenId ? at + 1 : null,
      tone: toneOf(entry),
      shape: entry.kind === "fuel" && "square",
      selected: entry.station_id === chosenId,
    }));
    const chosen = stations.filter((each) => each.selected);
    const start = origin ? [{ ...origin, tone: "good", shape: "diamond", radius: 9, title: "Start" }] : [];
    const landmarks = stations.length ? [] : (this.#landmarks ?? []).map((each) => ({ ...each, tone: "quiet", radius: 5 }));
    this.map.show({
      markers: [...start, ...chosen, ...stations.filter((each) => !each.selected), ...landmarks],
      origin,
      top: MODES_PX,
      route: origin && chosen.length ? [origin, ...chosen] : null,
      // With no list yet, the view stays where it is.
      focus: stations.length ? [...start, ...chosen, ...stations.slice(0, IN_FOCUS)] : origin ? [] : landmarks,
    });
  }
}
