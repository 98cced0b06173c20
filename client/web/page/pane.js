// One picture on a canvas, with its zoom and the lines of the other planes.
//
// A place in a pane is [right, down] in detector pixels from the picture's middle. Each of the two axes stands for a
// coordinate: x, y, row or column. Where slices are not rows, they are in voxels instead, and "row" is a slice's index.

const AXES = { xy: ["x", "y"], xz: ["x", "row"], yz: ["y", "row"], projection: ["column", "row"] };
const LINE_COLOURS = { x: "--yz", y: "--xz", row: "--xy", column: "--axis" };
const MOST_ZOOM = 64;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const brief = (value, digits = 3) => String(Number(value.toPrecision(digits)));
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

// Clears a canvas, and returns its context, in CSS pixels at the screen's own resolution.
export function prepare(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function parsePicture(buffer) {
  const bytes = new Uint8Array(buffer);
  const start = bytes.indexOf(10) + 1;
  const picture = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
  for (const name of ["rows", "columns", "slice_range"])
    picture.settings[name] = picture.settings[name]?.split(":").map(Number);
  return { ...picture, levels: new Uint16Array(buffer, start), perLevel: (picture.high - picture.low) / 65535 };
}

export class Pane {
  picture = null;
  serial = null;
  #zoom = 1;
  #focus = [0, 0]; // the place in the middle of the canvas
  #pointer = null;
  #bitmap = document.createElement("canvas");
  #painted = {};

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
      else if (dragging) moved(this.#coordinatesAt(point));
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

  #paint([black, white]) {
    const { picture } = this;
    const done = this.#painted;
    if (done.picture === picture && done.black === black && done.white === white) return;
    this.#painted = { picture, black, white };
    const image = new ImageData(picture.width, picture.height);
    const pixels = new Uint32Array(image.data.buffer);
    const { levels } = picture;
    const gain = (255 * picture.perLevel) / (white - black);
    const offset = (255 * (picture.low - black)) / (white - black) + 0.5;
    for (let i = 0; i < pixels.length; i++)
      pixels[i] = 0xff000000 | (0x010101 * (clamp(levels[i] * gain + offset, 0, 255) | 0));
    [this.#bitmap.width, this.#bitmap.height] = [picture.width, picture.height];
    this.#bitmap.getContext("2d").putImageData(image, 0, 0);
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
    const perPoint = (metres || 1) / this.#scale;
    const most = (perPoint * this.#size[0]) / 6;
    const decade = 10 ** Math.floor(Math.log10(most));
    const length = decade * [5, 2, 1].find((factor) => factor * decade <= most * 1.001);
    const [unit, name] = !metres ? [1, "px"] : length >= 1e-3 ? [1e-3, "mm"] : [1e-6, "µm"];
    const bottom = this.#size[1] - 12;
    context.font = `${getComputedStyle(this.canvas).fontSize} ${getComputedStyle(this.canvas).fontFamily}`;
    context.fillStyle = colour("--text");
    context.shadowColor = "#000";
    context.shadowBlur = 4;
    context.fillRect(12, bottom, length / perPoint, 3);
    context.fillText(`${brief(length / unit)} ${name}`, 12, bottom - 6);
  }

  #describePointer() {
    const { width, height, step, levels, low, perLevel, settings } = this.picture;
    const zoom = this.#zoom > 1 ? [`${brief(this.#zoom, 2)}×`] : [];
    if (!this.#pointer) return zoom;
    const [column, row] = this.#placeAt(this.#pointer).map((at, i) => Math.floor((at + this.#extent[i] / 2) / step));
    if (column < 0 || column >= width || row < 0 || row >= height) return zoom;
    const where = Object.entries(this.#coordinatesAt(this.#pointer))
      .map(([name, at]) => `${label(name, settings)} ${at.toFixed(1)}`);
    return [...where, `value ${brief(low + perLevel * levels[row * width + column])}`, ...zoom];
  }

  // `shades` are the values shown as black and as white.
  draw(shades, coordinates) {
    const context = prepare(this.canvas);
    this.readout.textContent = this.picture ? this.#describePointer().join("   ") : "";
    if (!this.picture) return;
    this.#paint(shades);
    this.#hold(this.#focus, this.#size.map((size) => size / 2)); // the picture's size may have changed
    // Once the user zooms far in, pixels show as they are.
    context.imageSmoothingEnabled = this.#zoom < 2 || this.#scale * this.picture.step < 6;
    context.drawImage(this.#bitmap, ...this.#extent.map((extent, i) => this.#pointOf(i, -extent / 2)),
      ...this.#extent.map((extent) => extent * this.#scale));
    this.#drawLines(context, coordinates);
    this.#drawScaleBar(context);
  }
}
