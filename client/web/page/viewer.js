// One of the workbench's pictures on a canvas: its zoom, its marks, and the wipe over a pinned picture.

import { brief, clamp, colour, make } from "./dom.js";
import { bitmapOf, drawScaleBar, prepare, valueAt } from "./picture.js";
import { countAt, holds, pixelAt } from "./placing.js";

const WIDEST_PIXEL = 96; // on the screen
const GRIP = 10; // CSS pixels about the wipe
const KEY_STEP = 8;

export class Viewer {
  picture = null;
  tool = "move";
  mark = null;
  wipe = null; // the share of the canvas that shows the pinned picture, if there is one
  #closeUp = null; // {scale, focus}, unless the whole picture is fitted
  #pointer = null;
  #drag = null;
  #pointed;

  // `pointed` gets a place that was clicked. `changed` asks for a call of draw.
  constructor(holder, pointed, changed) {
    this.#pointed = pointed;
    this.canvas = make("canvas", { tabIndex: 0, "aria-label": "Picture: arrow keys move the pointer, Enter presses and releases, + and - zoom" });
    [this.notice, this.readout, this.title] = [make("p"), make("samp"), make("b")];
    holder.append(this.canvas, this.notice, this.readout, this.title);
    const on = (type, handle) =>
      this.canvas.addEventListener(type, (event) => {
        if (this.picture) handle(event, [event.offsetX, event.offsetY]);
        changed();
      }, { passive: false });
    on("pointerdown", (event, point) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.#press(point, event.shiftKey || event.button > 0);
    });
    on("pointermove", (event, point) => this.#move(point));
    on("pointerup", () => this.#release());
    on("pointercancel", () => (this.#drag = null));
    on("pointerleave", () => (this.#pointer = null));
    on("dblclick", () => this.fit());
    on("contextmenu", (event) => event.preventDefault());
    on("wheel", (event, point) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / 300), point);
    });
    on("keydown", (event) => this.#takeKey(event));
    new ResizeObserver(changed).observe(this.canvas);
  }

  get #size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  get #extent() {
    return [this.picture.width * this.picture.pitches[0], this.picture.height * this.picture.pitches[1]];
  }

  get #fitted() {
    return {
      scale: Math.min(...this.#size.map((size, i) => size / this.#extent[i])),
      focus: this.picture.corner.map((at, i) => at + this.#extent[i] / 2),
    };
  }

  // CSS pixels for each unit of a place, and the place in the middle of the canvas.
  get sight() {
    return this.#closeUp ?? this.#fitted;
  }

  #placeAt(point) {
    return point.map((at, i) => this.sight.focus[i] + (at - this.#size[i] / 2) / this.sight.scale);
  }

  #pointOf(place) {
    return place.map((at, i) => this.#size[i] / 2 + (at - this.sight.focus[i]) * this.sight.scale);
  }

  // Puts the place under the point, as far as the picture's edges allow.
  #hold(place, point, scale) {
    const { focus: middle, scale: least } = this.#fitted;
    const room = (i) => Math.max(0, (this.#extent[i] - this.#size[i] / scale) / 2);
    const focus = place.map((at, i) => clamp(at - (point[i] - this.#size[i] / 2) / scale, middle[i] - room(i), middle[i] + room(i)));
    this.#closeUp = scale > least ? { scale, focus } : null;
  }

  fit() {
    this.#closeUp = null;
  }

  zoom(factor, point = this.#size.map((size) => size / 2)) {
    if (this.picture) this.#hold(this.#placeAt(point), point, Math.min(this.sight.scale * factor, WIDEST_PIXEL / Math.min(...this.picture.pitches)));
  }

  #isOnWipe(point) {
    return this.wipe !== null && Math.abs(point[0] - this.wipe * this.#size[0]) < GRIP;
  }

  #press(point, pans) {
    const place = this.#placeAt(point);
    this.#pointer = point;
    this.#drag = { start: point, place, does: pans ? "move" : this.#isOnWipe(point) ? "wipe" : this.tool, hasMoved: pans };
  }

  #move(point) {
    const drag = this.#drag;
    this.#pointer = point;
    this.canvas.style.cursor = this.#isOnWipe(point) ? "ew-resize" : "";
    if (!drag || !(drag.hasMoved ||= Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) > 3)) return;
    if (drag.does === "move") this.#hold(drag.place, point, this.sight.scale);
    else if (drag.does === "wipe") this.wipe = clamp(point[0] / this.#size[0], 0, 1);
    else this.mark = { tool: drag.does, from: drag.place, to: this.#placeAt(point) };
  }

  #release() {
    if (this.#drag && !this.#drag.hasMoved) this.#pointed(this.#drag.place);
    this.#drag = null;
  }

  #takeKey(event) {
    const pointer = this.#pointer ?? this.#size.map((size) => size / 2);
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const step = Math.max(KEY_STEP, this.sight.scale * this.picture.pitches[way?.[1] ? 1 : 0]) * (event.shiftKey ? 5 : 1);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (way) {
      const wanted = pointer.map((at, i) => at + way[i] * step);
      const inside = wanted.map((at, i) => clamp(at, 0, this.#size[i] - 1));
      this.#hold(this.#placeAt(wanted), inside, this.sight.scale);
      this.#move(inside);
    } else if (event.key === "Enter") this.#drag ? this.#release() : this.#press(pointer, false);
    else if ("+=-".includes(event.key)) this.zoom(event.key === "-" ? 0.5 : 2, pointer);
    else if (event.key === "0") this.fit();
    else return;
    event.preventDefault();
  }

  #drawMark(context) {
    const [from, to] = [this.#pointOf(this.mark.from), this.#pointOf(this.mark.to)];
    context.strokeStyle = context.fillStyle = colour("--wary");
    context.beginPath();
    if (this.mark.tool === "region") context.rect(...from, to[0] - from[0], to[1] - from[1]);
    else [from, to].forEach((point) => context.lineTo(...point));
    context.stroke();
    context.fillRect(from[0] - 3, from[1] - 3, 6, 6);
  }

  #drawWipe(context, pinned, shades) {
    const at = this.wipe * this.#size[0];
    context.save();
    context.beginPath();
    context.rect(0, 0, at, this.#size[1]);
    context.clip();
    context.clearRect(0, 0, ...this.#size);
    drawPicture(context, pinned, this.sight, shades);
    context.restore();
    context.fillStyle = colour("--axis");
    context.fillRect(at - 1, 0, 2, this.#size[1]);
    context.beginPath();
    context.roundRect(at - 5, this.#size[1] / 2 - 16, 10, 32, 4);
    context.fill();
  }

  #drawCross(context, [x, y], colours, gap) {
    const [width, height] = this.#size;
    context.fillStyle = colour(colours[0]);
    context.fillRect(Math.round(x), 0, 1, y - gap);
    context.fillRect(Math.round(x), y + gap, 1, height);
    context.fillStyle = colour(colours[1]);
    context.fillRect(0, Math.round(y), x - gap, 1);
    context.fillRect(x + gap, Math.round(y), width, 1);
  }

  #describePointer(pinned) {
    const zoom = `${brief(100 * this.sight.scale * this.picture.sides[0])}%`;
    const picture = pinned && this.#pointer?.[0] < this.wipe * this.#size[0] ? pinned : this.picture;
    const place = this.#pointer && this.#placeAt(this.#pointer);
    if (!place || !holds(picture, pixelAt(picture, place))) return zoom;
    const where = picture.axes.map(({ name }, i) => `${name} ${countAt(picture, i, place[i])}`);
    const value = `${picture.step > 1 ? "mean" : "value"} ${brief(valueAt(picture, ...pixelAt(picture, place)), 4)}`;
    return [...where, value, zoom].join("   ");
  }

  // `cross` is {place, colours} of the other planes.
  draw(shades, { pinned, cross } = {}) {
    const context = prepare(this.canvas);
    this.readout.textContent = "";
    if (!this.picture || !this.#size[0]) return;
    if (this.#closeUp) this.zoom(1); // the picture's size may have changed
    drawPicture(context, this.picture, this.sight, shades);
    if (pinned) this.#drawWipe(context, pinned, shades);
    if (cross) this.#drawCross(context, this.#pointOf(cross.place), cross.colours, 14);
    if (this.mark) this.#drawMark(context);
    if (this.#pointer && this.canvas.matches(":focus-visible")) this.#drawCross(context, this.#pointer, ["--faint", "--faint"], 4);
    if (this.picture.view !== "sinogram") drawScaleBar(context, (this.picture.metres || 1 / this.picture.sides[0]) / this.sight.scale, Boolean(this.picture.metres));
    this.readout.textContent = this.#describePointer(pinned);
  }
}

// Voxels show as they are once each is several pixels wide.
export function drawPicture(context, picture, { scale, focus }, shades) {
  const size = [context.canvas.clientWidth, context.canvas.clientHeight];
  context.imageSmoothingEnabled = scale * Math.min(...picture.pitches) < 3;
  context.imageSmoothingQuality = "medium";
  context.drawImage(bitmapOf(picture, shades), ...picture.corner.map((at, i) => size[i] / 2 + (at - focus[i]) * scale),
    picture.width * picture.pitches[0] * scale, picture.height * picture.pitches[1] * scale);
}
