// The histogram of the slices, and the values that are shown as black and as white.

import { brief, clamp, colour } from "./dom.js";
import { prepare } from "./picture.js";

const SAMPLES = 20000; // of each picture
const BARS = 96;

// Sorted values of the pictures, without the zeros of the mask.
export function sample(pictures) {
  const values = [];
  for (const { pixels: levels, low, perLevel } of pictures) {
    const zero = Math.round(-low / perLevel);
    // A stride that is no whole number visits every column.
    const stride = Math.max(1, levels.length / SAMPLES + 0.382);
    for (let at = 0; at < levels.length; at += stride)
      if (levels[at | 0] !== zero) values.push(low + perLevel * levels[at | 0]);
  }
  return Float32Array.from(values).sort();
}

export function autoShades(values) {
  const [black, white] = [0.005, 0.998].map((share) => values[Math.floor(share * values.length)] ?? 0);
  return [black, white > black ? white : black + 1];
}

export class Contrast {
  shades = [0, 1];
  #automatic = true;
  #values = [];
  #fitted = [0, 1]; // the shades that would suit the pictures
  #range = [0, 1]; // of the histogram
  #held = null; // which of the shades is being dragged
  #canvas = document.querySelector("#histogram");
  #button = document.querySelector("#auto-contrast");
  #inputs = ["#black", "#white"].map((id) => document.querySelector(id));

  constructor(changed) {
    const canvas = this.#canvas;
    const valueAt = ({ offsetX }) =>
      this.#range[0] + clamp(offsetX / canvas.clientWidth, 0, 1) * (this.#range[1] - this.#range[0]);
    const set = (i, value) => {
      if (i ? value > this.shades[0] : value < this.shades[1]) [this.shades[i], this.#automatic] = [value, false];
      changed();
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#held = Number(valueAt(event) > (this.shades[0] + this.shades[1]) / 2);
      set(this.#held, valueAt(event));
    };
    canvas.onpointermove = (event) => this.#held === null || set(this.#held, valueAt(event));
    canvas.onlostpointercapture = () => (this.#held = null);
    this.#inputs.forEach((input, i) => (input.onchange = () => set(i, input.valueAsNumber)));
    this.#button.onclick = () => {
      this.#automatic = !this.#automatic;
      changed();
    };
  }

  // What the user has set by hand, or null.
  get chosen() {
    return this.#automatic ? null : [...this.shades];
  }

  set chosen(shades) {
    this.#automatic = !shades;
    if (shades) this.shades = shades;
  }

  update(pictures) {
    this.#values = sample(pictures);
    const wanted = autoShades(this.#values);
    // Small changes are ignored, or noise would make the pictures flicker.
    if (wanted.some((value, i) => Math.abs(value - this.#fitted[i]) > 0.04 * (wanted[1] - wanted[0])))
      this.#fitted = wanted;
  }

  draw() {
    if (this.#automatic) this.shades = [...this.#fitted];
    if (this.#held === null) {
      const [low, high] = [Math.min(this.shades[0], this.#fitted[0]), Math.max(this.shades[1], this.#fitted[1])];
      this.#range = [low - 0.15 * (high - low), high + 0.15 * (high - low)];
    }
    this.#button.setAttribute("aria-pressed", this.#automatic);
    this.#inputs.forEach((input, i) => input === document.activeElement || (input.value = brief(this.shades[i])));

    const context = prepare(this.#canvas);
    if (!this.#canvas.clientWidth) return;
    const [width, height] = [this.#canvas.clientWidth, this.#canvas.clientHeight - 8];
    const share = (value) => (value - this.#range[0]) / (this.#range[1] - this.#range[0]);
    const [left, right] = this.shades.map((value) => share(value) * width);
    const counts = new Uint32Array(BARS);
    for (const value of this.#values) counts[Math.floor(share(value) * BARS)]++;
    const most = Math.max(1, ...counts);
    const [inside, outside] = [colour("--xy"), colour("--line")];
    counts.forEach((count, i) => {
      const [x, tall] = [(i * width) / BARS, height * Math.sqrt(count / most)];
      context.fillStyle = x >= left && x < right ? inside : outside;
      context.fillRect(x, height - tall, width / BARS - 1, tall);
    });
    const ramp = context.createLinearGradient(left, 0, right, 0);
    ramp.addColorStop(0, "#000");
    ramp.addColorStop(1, "#fff");
    context.fillStyle = ramp;
    context.fillRect(0, height + 2, width, 6);
    context.fillStyle = colour("--text");
    for (const x of [left, right]) {
      context.fillRect(x - 0.5, 0, 1, height);
      context.beginPath();
      context.roundRect(x - 3.5, height / 2 - 9, 7, 18, 3);
      context.fill();
    }
  }
}
