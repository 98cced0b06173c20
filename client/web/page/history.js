// Each dataset's choices, and the steps that undo and redo them. They last as long as the browser's tab.

import { withChanges } from "./form.js";

export const NOTHING = { settings: {}, options: {} };
export const hasAny = ({ settings, options }) => Object.keys({ ...settings, ...options }).length > 0;

export class History {
  past = [];
  future = [];
  #name;

  constructor(name) {
    this.#name = `choices ${name}`;
    this.choices = JSON.parse(sessionStorage.getItem(this.#name)) ?? NOTHING;
  }

  #keep(choices) {
    this.choices = choices;
    sessionStorage.setItem(this.#name, JSON.stringify(choices));
  }

  // One that `goesOn` from the last is undone with it.
  replace(choices, goesOn) {
    if (JSON.stringify(choices) === JSON.stringify(this.choices)) return;
    if (!goesOn) this.past.push(this.choices);
    this.future = [];
    this.#keep(choices);
  }

  change({ settings, options }, goesOn) {
    this.replace({ settings: withChanges(this.choices.settings, settings), options: withChanges(this.choices.options, options) }, goesOn);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.choices);
    this.#keep(from.pop());
  }

  undo() {
    this.#step(this.past, this.future);
  }

  redo() {
    this.#step(this.future, this.past);
  }
}
