// The list of folders, scans and volumes, and of the scans that the daemon has.

import { ask } from "./api.js";
import { $, all, bytes, counted, make, refill } from "./dom.js";

const MOST_LIVE_SCANS = 20;
const KINDS = { scan: "scan", volume: "volume", settings: "settings", outside: "link" };

export class Files {
  chosen = new Set(); // of scans' paths, for a batch
  #listings = new Map(); // of the folders that are unfolded, by their paths
  #opened;
  #changed;

  // `opened` gets an entry.
  constructor(opened, changed) {
    [this.#opened, this.#changed] = [opened, changed];
    $("#filter-files").oninput = changed;
    $("#reload-files").onclick = () => this.reload();
    $("#choose-all").onclick = () => {
      const shown = all("#tree input[type=checkbox]").map((box) => box.value);
      this.chosen = new Set(shown.every((path) => this.chosen.has(path)) ? [] : shown);
      changed();
    };
  }

  async #list(path) {
    this.#listings.set(path, await ask("folder", { path }).catch(({ message }) => ({ entries: [], problem: message })));
    this.#changed();
  }

  async begin() {
    await this.#list("");
    for (const { kind, path } of this.#listings.get("").entries) if (kind === "folder") await this.#list(path);
  }

  async reload() {
    for (const path of [...this.#listings.keys()]) await this.#list(path);
  }

  #toggle(path) {
    if (this.#listings.delete(path)) this.#changed();
    else this.#list(path);
  }

  #makeEntry(entry) {
    const { name, path, kind } = entry;
    const isUnfolded = this.#listings.has(path);
    const title = `${path}\n${entry.bytes ? `${bytes(entry.bytes)}, ` : ""}${entry.modified ? new Date(1000 * entry.modified).toLocaleString() : ""}`;
    if (kind === "folder")
      return make("li", {}, make("button", { className: "entry folder", title, value: path, "aria-expanded": isUnfolded, onclick: () => this.#toggle(path) },
        make("span", {}, name)), isUnfolded && this.#makeList(path));
    const onchange = ({ target }) => (target.checked ? this.chosen.add(path) : this.chosen.delete(path), this.#changed());
    return make("li", { className: "file" },
      kind === "scan" ? make("input", { type: "checkbox", value: path, "aria-label": `Choose ${name} for a batch`, onchange }) : make("i"),
      make("button", { className: `entry ${kind}`, title, value: path, onclick: () => this.#opened(entry) }, make("span", {}, name), make("small", {}, KINDS[kind])));
  }

  #makeList(path) {
    const { entries, problem, not_utf8 } = this.#listings.get(path);
    const wanted = $("#filter-files").value.toLowerCase();
    const shown = entries.filter(({ name, kind }) => kind === "folder" || name.toLowerCase().includes(wanted));
    const remark = problem ?? (not_utf8 ? `Not shown: ${counted(not_utf8, "name")} that is not UTF-8`
      : shown.length ? "" : path ? "No scans or volumes" : "Start tomoctl web with folders to see their scans.");
    return make("ul", {}, ...shown.map((entry) => this.#makeEntry(entry)), remark && make("li", { className: "faint" }, remark));
  }

  // `current` is the dataset that is open.
  show(status, current) {
    const focused = $("#tree").contains(document.activeElement) && document.activeElement.value;
    refill($("#tree"), [[...this.#listings], $("#filter-files").value], () => [this.#listings.has("") && this.#makeList("")]);
    if (focused && !$("#tree").contains(document.activeElement)) all("#tree button").find(({ value }) => value === focused)?.focus();
    for (const box of all("#tree input")) box.checked = this.chosen.has(box.value);
    for (const button of all("#tree button")) button.setAttribute("aria-current", button.value === current?.path);

    const live = (status?.scans ?? []).filter(({ kind, content, state, copy }) => !copy && kind !== "streamed" && content !== "volume" && state !== "aborted")
      .slice(-MOST_LIVE_SCANS).reverse().map(({ scan, name, state }) => ({ scan, name: name || `Scan ${scan}`, state }));
    refill($("#live-scans"), [live, current?.scan], () => [live.length > 0 && make("h3", {}, "From the detector"), ...live.map((entry) =>
      make("button", { className: "entry", "aria-current": entry.scan === current?.scan, onclick: () => this.#opened(entry) },
        make("span", {}, entry.name), make("small", {}, `#${entry.scan} ${entry.state}`)))]);
  }
}
