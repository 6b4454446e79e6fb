// A map that needs no tiles: places, areas and distances, in Web Mercator.

import { el, show, svg } from "./dom.js";

const EQUATOR_KM = 40075;
const PADDING_PX = 44;
const TAP_PX = 8;
// Past this many in view, the page would stutter. The first are drawn.
const MOST_MARKERS = 1500;
const RADIANS = Math.PI / 180;

// The world is the unit square.
const project = ({ latitude, longitude }) => [
  longitude / 360 + 0.5,
  0.5 - Math.asinh(Math.tan(Math.max(-85, Math.min(85, latitude)) * RADIANS)) / (2 * Math.PI),
];
const latitudeAt = (y) => Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / RADIANS;
const clampScale = (pixels) => Math.max(256, Math.min(pixels, 4e7));

function roundDown(km) {
  const power = 10 ** Math.floor(Math.log10(km));
  return power * [5, 2, 1].find((each) => each * power <= km);
}

const inWords = (km) => (km < 1 ? `${Math.round(km * 1000)} m` : `${km} km`);

/**
 * A place has `latitude` and `longitude`. A scene has any of:
 *   markers: places with a `tone` (a class), and any of `id`, `label`, `title`, `shape` ("square" or
 *            "diamond"), `radius` and `selected`. Earlier ones lie on top.
 *   areas:   `corners` (places), with a `tone`
 *   origin:  a place to draw rings of distance around
 *   route:   two places to join
 *   focus:   the places to keep in view until the user moves the map; by default the markers
 *   top:     how many pixels at the top the page has covered
 * `onTap` gets the place that was tapped, and the id of the marker there, if any.
 */
export class PlainMap {
  #scene = {};
  #view = { x: 0.5, y: 0.5, scale: 256 };
  #isMoved = false;
  #pointers = new Map();
  #travelled = 0;
  #tapped;

  constructor(box, onTap = () => {}) {
    this.canvas = svg("svg", { role: "img", "aria-label": "Map" });
    const button = (text, name, onclick) => el("button", { "aria-label": name, title: name, onclick }, text);
    box.classList.add("map");
    box.prepend(this.canvas, el("div", { class: "zoom" },
      button("+", "Zoom in", () => this.#zoom(2)),
      button("−", "Zoom out", () => this.#zoom(0.5)),
      button("◎", "Show all", () => this.refit())));
    this.#listen(onTap);
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  show(scene) {
    this.#scene = scene;
    this.#draw();
  }

  refit() {
    this.#isMoved = false;
    this.#draw();
  }

  // In pixels from the middle.
  #offset(event) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [event.clientX - left - width / 2, event.clientY - top - height / 2];
  }

  #listen(onTap) {
    const canvas = this.canvas, pointers = this.#pointers;
    canvas.onpointerdown = (event) => {
      this.#travelled = pointers.size ? Infinity : 0;
      this.#tapped = event.target.closest(".marker")?.dataset.key;
      pointers.set(event.pointerId, this.#offset(event));
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (pointers.has(event.pointerId)) this.#drag(event.pointerId, this.#offset(event));
    };
    canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointerup = (event) => {
      if (!pointers.delete(event.pointerId) || this.#travelled > TAP_PX) return;
      const [right, down] = this.#offset(event), { x, y, scale } = this.#view;
      const east = x + right / scale;
      onTap({ latitude: latitudeAt(y + down / scale), longitude: (east - Math.floor(east) - 0.5) * 360 }, this.#tapped);
    };
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoom(2 ** (-Math.sign(event.deltaY) / 3), this.#offset(event));
    }, { passive: false });
  }

  #drag(id, to) {
    const from = this.#pointers.get(id), other = [...this.#pointers].find(([each]) => each !== id)?.[1];
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(id, to);
    this.#travelled += apart(from, to);
    if (other) return this.#zoom(apart(to, other) / (apart(from, other) || 1), other);
    if (this.#travelled <= TAP_PX) return;
    this.#view.x -= (to[0] - from[0]) / this.#view.scale;
    this.#view.y -= (to[1] - from[1]) / this.#view.scale;
    this.#zoom(1);
  }

  #zoom(factor, [right, down] = [0, 0]) {
    const { x, y, scale: old } = this.#view, scale = clampScale(old * factor), shift = 1 / old - 1 / scale;
    this.#view = { x: x + right * shift, y: Math.max(0, Math.min(1, y + down * shift)), scale };
    this.#isMoved = true;
    this.#draw();
  }

  #fit(width, height) {
    const points = (this.#scene.focus ?? this.#scene.markers ?? []).map(project);
    if (!points.length) return;
    const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
      points.reduce(([low, high], each) => [Math.min(low, each[axis]), Math.max(high, each[axis])], [1, 0]));
    const covered = this.#scene.top ?? 0;
    const room = (pixels, span) => Math.max(pixels - 2 * PADDING_PX, PADDING_PX) / Math.max(span, 2e-5);
    // The buttons take the right edge.
    const scale = clampScale(Math.min(room(width - PADDING_PX, right - left), room(height - covered, bottom - top)));
    this.#view = { x: (left + right + PADDING_PX / scale) / 2, y: (top + bottom - covered / scale) / 2, scale };
  }

  #draw() {
    const { width, height } = this.canvas.getBoundingClientRect();
    if (!width || !height) return;
    if (!this.#isMoved) this.#fit(width, height);
    const { x, y, scale } = this.#view, { markers = [], areas = [], origin, route } = this.#scene;
    const at = (place) => {
      const [east, south] = project(place);
      return [(east - x) * scale + width / 2, (south - y) * scale + height / 2].map((each) => +each.toFixed(1));
    };
    const isInView = ([left, top]) => left > -20 && left < width + 20 && top > -20 && top < height + 20;
    const pixelsPerKm = scale / (EQUATOR_KM * Math.cos(latitudeAt(y) * RADIANS));
    const stepKm = roundDown(Math.min(width, height) / 3 / pixelsPerKm), step = stepKm * pixelsPerKm;
    const inView = markers.filter((each) => isInView(at(each)));
    const hidden = inView.length - MOST_MARKERS;
    show(this.canvas,
      svg("g", {}, areas.filter(({ corners }) => corners.map(at).some(isInView)).slice(0, MOST_MARKERS).map(
        ({ corners, tone }) => svg("polygon", { class: `area ${tone}`, points: corners.map(at).join(" ") }))),
      svg("g", {}, origin && [1, 2, 3, 4].map((each) =>
        svg("circle", { class: "ring", r: each * step, transform: `translate(${at(origin)})` }))),
      svg("g", {}, route && svg("path", { class: "route", d: `M${route.map(at).join("L")}` })),
      svg("g", {}, inView.slice(0, MOST_MARKERS).reverse().map((each) => marker(each, at(each)))),
      svg("path", { class: "scale", d: `M12 ${height - 18}v6h${step}v-6` }),
      svg("text", { class: "note", x: 16, y: height - 18 },
        inWords(stepKm), hidden > 0 && ` · zoom in for ${hidden} more`));
  }
}

function marker({ id, tone, label, title, shape, selected, radius = label == null ? 6 : 14 }, point) {
  const side = shape === "diamond" ? radius * 0.9 : radius;
  const outline = shape
    ? svg("rect", { x: -side, y: -side, width: 2 * side, height: 2 * side, rx: radius / 4, transform: shape === "diamond" && "rotate(45)" })
    : svg("circle", { r: radius });
  return svg("g", { class: `marker ${tone}${selected ? " selected" : ""}`, transform: `translate(${point})`, "data-key": id },
    outline, label != null && svg("text", {}, label), title && svg("title", {}, title));
}
