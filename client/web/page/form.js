// The form of settings, made from the server's tables. Each value is text, as it would be typed on the command line.

import { $, brief, clamp, make } from "./dom.js";

const same = (value) => value;
const linear = (low, high, step) => ({ step, range: () => [low, high], place: Number, text: same });
const SLIDERS = {
  // It moves along with the value, so it stays fine for any width of detector.
  center: { ...linear(0, 0, 0.25), range: (now) => [Math.round(4 * now) / 4 - 16, Math.round(4 * now) / 4 + 16] },
  rings_size: linear(3, 101, 2),
  rings_sigma: linear(0.1, 6, 0.1),
  delta_beta: { ...linear(0, 4, 0.05), place: (text) => Math.log10(text), text: (place) => brief(10 ** place, 2) },
  detector_roll: linear(-2, 2, 0.01),
  axis_tilt: linear(-80, 80, 0.1),
  beam_hardening: { ...linear(0, 0.5, 0.005), place: (text) => Number(text.split(",")[1] ?? 0), text: (place) => `1,${place}` },
};
const hasPhase = ({ delta_beta }) => delta_beta && delta_beta !== "none";
// [name, label, when it is shown]
const DAILY = [
  ["center", "Centre"],
  ["rings", "Rings"],
  ["rings_size", "Strength", ({ rings }) => rings === "vo" || rings === "sorting"],
  ["rings_sigma", "Strength", ({ rings }) => rings === "wavelet"],
  ["delta_beta", "Phase, δ/β"],
  ["energy", "Energy", hasPhase],
  ["distance", "Distance", hasPhase],
  ["pixel_size", "Pixel size", hasPhase],
  ["filter", "Filter"],
  ["detector_roll", "Detector roll, °"],
  ["axis_tilt", "Axis tilt, °"],
  ["beam_hardening", "Beam hardening"],
];
const EXAMPLES = { length: "with its unit, such as 0.65um or 50mm", energy: "with its unit, such as 25keV", range: "as A:B" };
// What was chosen for one value of these would be refused with the next.
const LEADERS = ["method", "output_type", "center_slope", "detector_roll"];

export function usedText(value) {
  if (Array.isArray(value)) return value.join(":");
  if (typeof value === "number") return brief(value, 6);
  const metres = /^-?[\d.e+-]+m$/.test(value) && parseFloat(value);
  return metres ? (Math.abs(metres) < 1e-3 ? `${brief(metres * 1e6, 6)}um` : `${brief(metres * 1e3, 6)}mm`) : String(value);
}

export class Form {
  #rows = [];
  #sections = [];
  #changed;
  #swept;
  #isSliding = false;

  // `changed` gets the group, "settings" or "options"; the new texts, where "" is the default; and whether the change
  // goes on from the last one. `swept`, if there is one, gets a field.
  constructor(tables, changed, swept) {
    [this.tables, this.#changed, this.#swept] = [tables, changed, swept];
    const named = (name) => tables.settings.find((field) => field.name === name);
    $("#daily").append(...DAILY.map(([name, label, when]) => this.#makeRow("settings", named(name), label, when)));
    const always = DAILY.filter(([, , when]) => !when).map(([name]) => name);
    for (const field of tables.settings) {
      if (field.section) this.#addSection(field.section);
      if (!always.includes(field.name)) this.#addToSection("settings", field);
    }
    if (tables.options) this.#addSection("Input files");
    for (const field of tables.options ?? []) this.#addToSection("options", field);
  }

  #addSection(title) {
    const count = make("output");
    const element = make("details", {}, make("summary", {}, title, count));
    this.#sections.push({ element, count, fields: [] });
    $("#folded").append(element);
  }

  #addToSection(group, field) {
    const section = this.#sections.at(-1);
    section.fields.push([group, field.name]);
    section.element.append(this.#makeRow(group, field));
  }

  #change(group, field, text, goesOn = false) {
    const followers = LEADERS.includes(field.name) ? this.tables.settings.filter(({ follows }) => follows?.split(" ").includes(field.name)) : [];
    this.#changed(group, { ...Object.fromEntries(followers.map(({ name }) => [name, ""])), [field.name]: String(text).trim() }, goesOn);
  }

  #makeSlider(row, label) {
    const { step, text } = SLIDERS[row.field.name];
    const slider = make("input", { type: "range", step, "aria-label": `${label}, slider` });
    slider.oninput = () => {
      const goesOn = this.#isSliding;
      this.#isSliding = true;
      this.#change(row.group, row.field, text(slider.value), goesOn);
    };
    slider.onchange = () => {
      this.#isSliding = false;
      this.#showSlider(row, row.input.value || row.used);
    };
    return slider;
  }

  #makeInput(row) {
    const { group, field } = row;
    const choices = field.choices ?? (field.kind === "bool" ? ["false", "true"] : null);
    const input = choices
      ? make("select", {}, new Option("", ""), ...choices.map((choice) => new Option(choice)))
      : make("input", { type: "text", spellcheck: false, autocomplete: "off" });
    input.onchange = () => this.#change(group, field, input.value);
    if (field.kind === "real" || field.kind === "integer")
      input.onkeydown = (event) => {
        const [way, now] = [{ ArrowUp: 1, ArrowDown: -1 }[event.key], parseFloat(input.value) || parseFloat(row.used) || 0];
        if (!way) return;
        event.preventDefault();
        const fine = field.kind === "integer" ? 1 : 10 ** Math.floor(Math.log10(Math.abs(now) || 0.1) - 1);
        const step = (field.name === "delta_beta" ? fine : (SLIDERS[field.name]?.step ?? fine)) * (event.shiftKey ? 4 : 1);
        this.#change(group, field, (input.value = brief(clamp(now + way * step, field.min, field.max), 8)));
      };
    return input;
  }

  #makeRow(group, field, label, when) {
    const row = { group, field, when, used: "" };
    const id = `field-${this.#rows.push(row)}`;
    const help = `${field.name}: ${field.help}${field.kind in EXAMPLES ? `. Type it ${EXAMPLES[field.kind]}` : ""}`;
    const button = (sign, purpose, onclick, className) =>
      make("button", { className: `icon ${className}`, title: purpose, "aria-label": purpose, onclick }, sign);
    row.input = Object.assign(this.#makeInput(row), { id });
    row.slider = label && field.name in SLIDERS && this.#makeSlider(row, label);
    row.reset = button("×", `Reset ${field.name}`, () => (this.#change(group, field, ""), row.input.focus()), "reset");
    row.note = make("small", { className: "note" });
    row.element = make("div", { className: `field${when ? " minor" : ""}`, "data-name": field.name },
      make("label", { htmlFor: id }, label ?? field.name), row.input, row.reset,
      this.#swept && group === "settings" && button("sweep", `Sweep ${field.name}`, () => this.#swept(field, row.input.value || row.used), "sweep"),
      row.slider, row.note);
    for (const type of ["focusin", "pointerenter"]) row.element.addEventListener(type, () => ($("#help").textContent = help));
    return row.element;
  }

  #showSlider({ slider, field }, text) {
    if (!slider || (this.#isSliding && slider === document.activeElement)) return;
    const now = SLIDERS[field.name].place(text) || 0;
    [slider.min, slider.max] = SLIDERS[field.name].range(now);
    slider.value = now;
  }

  // `used` has the settings' values in use. `notes` has a few words for some of them.
  show(choices, used = {}, notes = {}) {
    for (const row of this.#rows) {
      const { group, field, input } = row;
      const typed = choices[group]?.[field.name] ?? "";
      row.used = usedText((group === "settings" && used[field.name]) || (used[field.name] === 0 ? 0 : field.default));
      // What the user is typing stays, until the value is changed in some other way.
      if (row.typed !== typed) input.value = row.typed = typed;
      if (input.options) input.options[0].text = typed ? "(default)" : row.used;
      else input.placeholder = typed ? field.default : row.used;
      row.element.classList.toggle("typed", Boolean(typed));
      row.element.hidden = Boolean(row.when) && !row.when({ ...used, ...choices.settings });
      row.note.textContent = notes[field.name] ?? (typed === "auto" && row.used !== "auto" ? `auto found ${row.used}` : "");
      this.#showSlider(row, typed === "auto" ? row.used : typed || row.used);
    }
    for (const { count, fields } of this.#sections) count.value = fields.filter(([group, name]) => choices[group]?.[name]).length || "";
  }

  // The fields that a message asks for, as in "give --flats" or "needs energy".
  namedIn(message) {
    const words = [...message.matchAll(/(?:--|needs |set )([a-z_-]+)/g)].map(([, word]) => word.replaceAll("-", "_"));
    return [...new Set(words)].filter((word) => this.#rows.some(({ field }) => field.name === word));
  }

  // Unfolds a field, and puts the cursor there.
  reveal(name) {
    const { element, input } = this.#rows.find((row) => row.field.name === name && !row.element.hidden);
    const section = element.closest("details");
    if (section) section.open = true;
    input.focus();
  }
}

// A new set of texts, without those that are "".
export const withChanges = (texts, changes) => Object.fromEntries(Object.entries({ ...texts, ...changes }).filter(([, text]) => text));
export const listed = (texts) => Object.entries(texts).map((pair) => pair.join(" ")).join(", ");
