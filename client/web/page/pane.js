// One picture on a canvas, with its zoom and the lines of the other planes.
//
// A place in a pane is [right, down] in detector pixels from the picture's middle. Each of the two axes stands for a
// coordinate: x, y, row or column. Where slices are not rows, they are in voxels instead, and "row" is a slice's index.

import { brief, clamp, colour } from "./dom.js";
import { bitmapOf, drawScaleBar, parsePicture, prepare, valueAt } from "./picture.js";

const AXES = { xy: ["x", "y"], xz: ["x", "row"], yz: ["y", "row"], projection: ["column", "row"] };
const LINE_COLOURS = { x: "--yz", y: "--xz", row: "--xy", column: "--axis" };
const MOST_ZOOM = 64;

export const middle = ([first, end]) => (first + end - 1) / 2;
// As with a cone, a tilt, a helix or poses. Only those count their slices.
const hasOwnSlices = (settings) => typeof settings.slices === "number";
export const rowsOf = (settings) => (hasOwnSlices(settings) ? settings.slice_range : settings.rows);
export const label = (name, settings) => (name === "row" && hasOwnSlices(settings) ? "slice" : name);
// How far from the middle a plane may lie.
export const reach = (settings, width) => Math.floor(((hasOwnSlices(settings) ? settings.size : width) - 1) / 2);

// [slice in the middle, slices per row] of a projection, by where the slices cross the axis. Both are NaN if that
// changes from frame to frame.
function slicesOnDetector({ settings, poses }) {
  const metres = (name) => parseFloat(settings[name]);
  if (poses || metres("helix_pitch")) return [NaN, NaN];
  const pixel = settings.beam === "cone"
    ? (metres("pixel_height") * metres("source_axis")) / metres("source_detector") : metres("pixel_size");
  const perRow = (pixel / metres("voxel_size") || 1 / settings.bin) / Math.cos((settings.axis_tilt * Math.PI) / 180);
  const central = (settings.slices - 1) / 2 - (metres("volume_offset_z") / metres("voxel_size") || 0);
  return [central + (middle(settings.rows) - settings.center_row) * perRow, perRow];
}

export function parseLivePicture(buffer) {
  const picture = parsePicture(buffer);
  const settings = { ...picture.settings };
  for (const name of ["rows", "columns", "slice_range"]) settings[name] = settings[name]?.split(":").map(Number);
  return { ...picture, settings, stated: picture.settings };
}

export class Pane {
  picture = null;
  serial = null;
  #zoom = 1;
  #focus = [0, 0]; // the place in the middle of the canvas
  #pointer = null;

  // `moved` gets the coordinates that the user points at; `changed` asks for a call of draw.
  constructor(plane, moved, changed) {
    this.plane = plane;
    this.axes = AXES[plane];
    const part = (selector) => document.querySelector(`#${plane} ${selector}`);
    [this.canvas, this.slider, this.caption, this.notice, this.readout] =
      ["canvas", "input", "output", "p", "samp"].map(part);

    const on = (type, handle) =>
      this.canvas.addEventListener(type, (event) => {
        if (this.picture) handle(event, [event.offsetX, event.offsetY]);
        changed();
      }, { passive: false });
    const drag = (event, point) => {
      const dragging = event.buttons && this.canvas.hasPointerCapture(event.pointerId);
      if (dragging && (event.shiftKey || event.buttons > 1)) this.#hold(this.#placeAt(this.#pointer), point);
      else if (dragging && !this.#isTilted) moved(this.#coordinatesAt(point));
      this.#pointer = point;
    };
    on("pointerdown", (event, point) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.#pointer = point;
      drag(event, point);
    });
    on("pointermove", drag);
    on("pointerleave", () => (this.#pointer = null));
    on("contextmenu", (event) => event.preventDefault());
    on("wheel", (event, point) => {
      event.preventDefault();
      const place = this.#placeAt(point);
      this.#zoom = clamp(this.#zoom * 2 ** (-event.deltaY / 300), 1, MOST_ZOOM);
      this.#hold(place, point);
    });
    new ResizeObserver(changed).observe(this.canvas);
  }

  // Its axes are then not the volume's.
  get #isTilted() {
    return Boolean(this.picture.tilt_deg || this.picture.turn_deg);
  }

  get #extent() {
    return [this.picture.width * this.picture.step, this.picture.height * this.picture.step];
  }

  get #size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  // CSS pixels for each detector pixel.
  get #scale() {
    return this.#zoom * Math.min(...this.#size.map((size, i) => size / this.#extent[i]));
  }

  #placeAt(point) {
    return point.map((at, i) => this.#focus[i] + (at - this.#size[i] / 2) / this.#scale);
  }

  #pointOf(i, place) {
    return this.#size[i] / 2 + (place - this.#focus[i]) * this.#scale;
  }

  // Pans so that the place lies under the point, as far as the picture's edges allow.
  #hold(place, point) {
    this.#focus = place.map((at, i) => {
      const room = Math.max(0, (this.#extent[i] - this.#size[i] / this.#scale) / 2);
      return clamp(at - (point[i] - this.#size[i] / 2) / this.#scale, -room, room);
    });
  }

  // [coordinate in the middle, its change from one place to the next] of an axis.
  #frame(i) {
    const { settings } = this.picture;
    const name = this.axes[i];
    if (name === "row" && this.plane === "projection" && hasOwnSlices(settings)) return slicesOnDetector(this.picture);
    return name === "row" ? [middle(rowsOf(settings)), 1]
      : name === "column" ? [middle(settings.columns), 1] : [0, i ? -1 : 1];
  }

  #coordinatesAt(point) {
    return Object.fromEntries(this.#placeAt(point).map((place, i) => {
      const [origin, pace] = this.#frame(i);
      return [this.axes[i], origin + pace * place];
    }).filter(([, at]) => !Number.isNaN(at)));
  }

  // The lines leave a gap where they cross, so that they do not hide what is being looked at.
  #drawLines(context, coordinates) {
    const cross = this.axes.map((name, i) => {
      const [origin, pace] = this.#frame(i);
      return Math.round(this.#pointOf(i, (coordinates[name] - origin) / pace)) + 0.5;
    });
    const gap = this.plane === "projection" ? 0 : 14;
    context.globalAlpha = 0.8;
    this.axes.forEach((name, i) => {
      if (Number.isNaN(cross[i])) return;
      const along = (at) => (i ? [at, cross[1]] : [cross[0], at]);
      context.strokeStyle = colour(LINE_COLOURS[name]);
      context.setLineDash(name === "column" ? [6, 5] : []);
      context.beginPath();
      context.moveTo(...along(0));
      context.lineTo(...along((cross[1 - i] || 0) - gap));
      context.moveTo(...along((cross[1 - i] || 0) + gap));
      context.lineTo(...along(this.#size[1 - i]));
      context.stroke();
    });
    context.globalAlpha = 1;
  }

  #drawScaleBar(context) {
    const { settings } = this.picture;
    const metres = parseFloat(hasOwnSlices(settings) && this.plane !== "projection" ? settings.voxel_size : settings.pixel_size);
    drawScaleBar(context, (metres || 1) / this.#scale, Boolean(metres));
  }

  #describePointer() {
    const { width, height, step, settings } = this.picture;
    const zoom = this.#zoom > 1 ? [`${brief(this.#zoom, 2)}×`] : [];
    if (!this.#pointer) return zoom;
    const [column, row] = this.#placeAt(this.#pointer).map((at, i) => Math.floor((at + this.#extent[i] / 2) / step));
    if (column < 0 || column >= width || row < 0 || row >= height) return zoom;
    const where = Object.entries(this.#isTilted ? {} : this.#coordinatesAt(this.#pointer))
      .map(([name, at]) => `${label(name, settings)} ${at.toFixed(1)}`);
    return [...where, `value ${brief(valueAt(this.picture, column, row))}`, ...zoom];
  }

  // `shades` are the values shown as black and as white.
  draw(shades, coordinates) {
    const context = prepare(this.canvas);
    this.readout.textContent = this.picture ? this.#describePointer().join("   ") : "";
    if (!this.picture) return;
    this.#hold(this.#focus, this.#size.map((size) => size / 2)); // the picture's size may have changed
    // Once the user zooms far in, pixels show as they are.
    context.imageSmoothingEnabled = this.#zoom < 2 || this.#scale * this.picture.step < 6;
    context.drawImage(bitmapOf(this.picture, shades), ...this.#extent.map((extent, i) => this.#pointOf(i, -extent / 2)),
      ...this.#extent.map((extent) => extent * this.#scale));
    if (!this.#isTilted) this.#drawLines(context, coordinates);
    this.#drawScaleBar(context);
  }
}
