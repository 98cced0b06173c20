// A sweep: the slice with each of a setting's values, as a strip to click on. The tiles follow the zoom of the slice.

import { ask } from "./api.js";
import { $, brief, make, press, refill } from "./dom.js";
import { prepare } from "./picture.js";
import { drawPicture } from "./viewer.js";

const MOST_VALUES = 25;

// A first guess of what is worth trying.
function suggest({ name, kind, choices, min, max }, now) {
  const [number, unit] = [parseFloat(now), /^[\d.e+-]*(.*)$/.exec(now)[1]];
  const about = (step) => `${[-3, 3].map((steps) => brief(step * (Math.round(number / step) + steps), 8)).join(":")}:${step}`;
  const own = {
    center: number && about(1), detector_roll: about(0.1), axis_tilt: about(1), center_slope: about(0.002), rings_size: "5,11,21,41,81",
    delta_beta: "none,10,30,100,300,1000", beam_hardening: "none;1,0.05;1,0.1;1,0.2;1,0.4", zingers: "none,0.05,0.1,0.2,0.5",
    unsharp: "none,0.5:1,1:1,1:2", iterations: "10,20,50,100", bin: "1,2,4", flip: "none,columns,rows,both",
    filter: "ramp,shepp-logan,cosine,hann,parzen", method: "fbp,fourier,cgls,tv",
  }[name];
  if (own && !own.includes("NaN")) return own;
  if (choices || kind === "bool") return (choices ?? [false, true]).join();
  const scaled = [0.25, 0.5, 1, 2, 4].map((factor) => (kind === "integer" ? Math.round(number * factor) : Number(brief(number * factor))));
  return number && kind !== "text" && kind !== "range"
    ? [...new Set(scaled)].filter((value) => unit || (value >= min && value <= max)).map((value) => value + unit).join() : "";
}

export class Strip {
  setting = null;
  values = [];
  #changed;

  constructor(changed) {
    this.#changed = changed;
    $("#sweep-values").onchange = () => this.#read();
    $("#close-sweep").onclick = () => this.close();
  }

  open(field, now) {
    [this.setting, this.values, $("#sweep-values").value] = [field.name, [], suggest(field, now)];
    $("#sweep-name").textContent = `Sweep ${field.name}`;
    $("#sweep").hidden = false;
    $("#sweep-values").focus();
    this.#read();
  }

  close() {
    [this.setting, this.values, $("#sweep").hidden] = [null, [], true];
    this.#changed();
  }

  async #read() {
    const vary = () => `${this.setting}=${$("#sweep-values").value}`;
    const asked = vary();
    const { values = [], message = "" } = await ask("sweep", { vary: asked }).catch((refusal) => refusal);
    if (asked !== vary()) return;
    this.values = values.length > MOST_VALUES ? [] : values;
    $("#sweep-problem").textContent = values.length > MOST_VALUES ? `The strip has room for ${MOST_VALUES} values` : message;
    this.#changed();
  }

  // `tileAt` gives a value's slot, or nothing while that is being made. `chose` gets a value.
  draw(tileAt, chosen, viewer, shades, chose) {
    refill($("#tiles"), [this.setting, this.values], () => this.values.map((value) =>
      make("button", { value, onclick: () => chose(value) }, make("canvas"), make("span", {}, value), make("small", { className: "bad" }))));
    [...$("#tiles").children].forEach((tile, i) => {
      const [canvas, , problem] = tile.children;
      const { picture, refusal } = tileAt(i) ?? {};
      const context = prepare(canvas);
      press(tile, tile.value === chosen);
      tile.title = problem.textContent = refusal?.message ?? "";
      tile.dataset.ready = Boolean(picture && !refusal);
      if (!picture || refusal || !viewer.picture) return;
      const { scale, focus } = viewer.sight;
      const shown = Math.min(viewer.canvas.clientHeight, viewer.canvas.clientWidth);
      drawPicture(context, picture, { scale: (scale * Math.min(canvas.clientWidth, canvas.clientHeight)) / shown, focus }, shades);
    });
  }
}
