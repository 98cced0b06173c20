// The middle of the workbench: which pictures are looked at, where they lie, and the tools that act on them.

import { Contrast } from "./contrast.js";
import { $, all, brief, clamp, press, setText } from "./dom.js";
import { Fetcher } from "./fetcher.js";
import { listed, usedText, withChanges } from "./form.js";
import { describeRegion, drawProfiles, lengthOf, regionOf } from "./measures.js";
import { countAt, placeOf } from "./placing.js";
import { Rendering } from "./rendering.js";
import { Strip } from "./strip.js";
import { Viewer } from "./viewer.js";

const SLOTS = { slice: ["xy"], planes: ["xy", "xz", "yz"], volume: ["volume"], projection: ["projection"], sinogram: ["sinogram"] };
const FILM = { longestSide: 1024, mostPictures: 360, pictureMs: 40 };
const isOfFrames = (view) => view === "projection" || view === "sinogram";

export class Stage {
  view = "slice";
  #subject = null; // the members of a wish that name the dataset, and its choices
  #where = {}; // `level`, `frame`, `row`, `time`, and the `place` of the upright planes
  #inFront = "xy";
  #pinned = null;
  #isPlaying = false;
  #otherShades = null; // of the frames while slices are shown, and the other way round
  #redraw;
  #chose;

  // `chose` gets new texts of settings.
  constructor(chose, redraw) {
    [this.#chose, this.#redraw] = [chose, redraw];
    this.fetcher = new Fetcher(() => this.#needs(), (slot) => this.#take(slot));
    this.contrast = new Contrast(redraw);
    this.strip = new Strip(() => this.update());
    this.rendering = new Rendering($("#volume"), redraw);
    this.viewers = Object.fromEntries(["xy", "xz", "yz", "projection", "sinogram"].map((slot) =>
      [slot, new Viewer($(`#${slot}`), (place) => this.#point(slot, place), redraw)]));
    for (const [slot, { canvas }] of Object.entries(this.viewers)) canvas.onpointerdown = canvas.onfocus = () => (this.#inFront = slot);
    this.#listen();
  }

  // The viewer that the tools act on.
  get #viewer() {
    return this.viewers[SLOTS[this.view].includes(this.#inFront) ? this.#inFront : SLOTS[this.view][0]];
  }

  get slice() {
    return this.fetcher.slots.get("xy")?.picture;
  }

  // Why a picture on the stage is missing or outdated, if one is.
  get refusal() {
    return SLOTS[this.view].map((slot) => this.fetcher.slots.get(slot)?.refusal).find(Boolean) ?? this.fetcher.slots.get("xy")?.refusal;
  }

  get isCurrent() {
    return this.#needs().every((need) => this.fetcher.isCurrent(...need));
  }

  #listen() {
    for (const button of all("[data-view]")) button.onclick = () => this.look(button.dataset.view);
    for (const button of all("[data-tool]")) button.onclick = () => this.#useTool(button.dataset.tool);
    $("#zoom-in").onclick = () => (this.#viewer?.zoom(2), this.#redraw());
    $("#zoom-out").onclick = () => (this.#viewer?.zoom(0.5), this.#redraw());
    $("#pin").onclick = () => {
      this.#pinned = this.#pinned ? null : this.slice;
      this.viewers.xy.wipe = this.#pinned ? 0.5 : null;
      this.#redraw();
    };
    $("#wipe").oninput = ({ target }) => ((this.viewers.xy.wipe = target.valueAsNumber), this.#redraw());
    $("#position").oninput = $("#position-number").onchange = ({ target }) => target.value && this.moveTo(target.valueAsNumber);
    $("#time").oninput = ({ target }) => ((this.#where.time = target.valueAsNumber), this.update());
    $("#play").onclick = () => ((this.#isPlaying = !this.#isPlaying), this.update());
    $("#crop").onclick = () => this.#crop();
  }

  #useTool(tool) {
    for (const viewer of Object.values(this.viewers)) Object.assign(viewer, { tool, mark: null });
    for (const button of all("[data-tool]")) press(button, button.dataset.tool === tool);
    this.#redraw();
  }

  open(subject) {
    this.fetcher.clear();
    [this.#subject, this.#where, this.#pinned, this.#otherShades, this.contrast.chosen, this.viewers.xy.wipe] = [subject, {}, null, null, null, null];
    Object.values(this.viewers).forEach((viewer) => viewer.fit());
    this.#useTool("move");
    this.strip.close();
    this.look("slice");
  }

  choose(choices) {
    this.#subject.choices = choices;
    this.update();
  }

  // A live scan's pictures are made again when this changes.
  revise(revision) {
    if (revision === this.#subject.revision) return;
    this.#subject.revision = revision;
    this.update();
  }

  look(view) {
    if (isOfFrames(view) !== isOfFrames(this.view)) [this.#otherShades, this.contrast.chosen] = [this.contrast.chosen, this.#otherShades];
    [this.view, this.#isPlaying] = [view, false];
    this.#fitContrast();
    this.update();
  }

  update() {
    this.fetcher.update();
    this.#redraw();
  }

  // ---- What is needed

  #wish(view, position, changes) {
    const { names, choices, revision } = this.#subject;
    const chosen = names.is_volume ? {} : { ...choices, settings: withChanges(choices.settings, changes) };
    return { ...names, ...chosen, view, position, time: this.#where.time, revision };
  }

  #sweepWish(i) {
    const wish = this.#wish("xy", this.#where.level, { [this.strip.setting]: "" });
    return { ...wish, settings: { ...wish.settings, [this.strip.setting]: this.strip.values[i] } };
  }

  #needs() {
    if (!this.#subject) return [];
    const { level, frame, row, place = [0, 0] } = this.#where;
    const slice = ["xy", this.#wish("xy", level)];
    if (this.view === "projection")
      return [["projection", { ...this.#wish("projection", frame), max_size: this.#isPlaying ? FILM.longestSide : undefined }], slice];
    if (this.view === "sinogram") return [["sinogram", this.#wish("sinogram", row)], slice];
    // The others count in the slice's voxels, and would fail as it does.
    const sweep = this.strip.values.map((_, i) => [`sweep ${i}`, this.#sweepWish(i)]);
    if (!this.fetcher.isCurrent(...slice) || this.fetcher.slots.get("xy").refusal) return [slice, ...sweep];
    if (this.view === "volume") return [slice, ["volume", this.#wish("volume")]];
    const upright = [["xz", 1], ["yz", 0]].map(([view, i]) => [view, this.#wish(view, countAt(this.slice, i, place[i]))]);
    return [slice, ...(this.view === "planes" ? upright : []), ...sweep];
  }

  #fitContrast() {
    const picture = this.fetcher.slots.get(isOfFrames(this.view) ? this.view : "xy")?.picture;
    this.contrast.update(picture ? [picture] : []);
  }

  #take(slot) {
    const { picture, refusal } = this.fetcher.slots.get(slot);
    if (slot === (isOfFrames(this.view) ? this.view : "xy")) this.#fitContrast();
    if (slot === "projection" && this.#isPlaying && !refusal) {
      const count = picture.about.projections;
      setTimeout(() => this.#isPlaying && this.moveTo((picture.position + Math.ceil(count / FILM.mostPictures)) % count), FILM.pictureMs);
    }
    this.#redraw();
  }

  // ---- Moving

  // What the slider under the pictures moves.
  get #travel() {
    const picture = this.fetcher.slots.get(isOfFrames(this.view) ? this.view : "xy")?.picture;
    if (!picture || this.view === "volume") return null;
    const [member, name, [first, end]] = this.view === "projection" ? ["frame", "Frame", [0, picture.about.projections]]
      : this.view === "sinogram" ? ["row", "Row", [0, picture.about.rows]]
      : ["level", picture.level_name === "row" ? "Row" : "Slice", picture.levels];
    return { member, name, first, last: end - 1, now: clamp(this.#where[member] ?? picture.position, first, end - 1), picture };
  }

  moveTo(position) {
    const travel = this.#travel;
    if (travel) this.#where[travel.member] = clamp(Math.round(position), travel.first, travel.last);
    this.update();
  }

  step(steps) {
    const travel = this.#travel;
    if (travel) this.moveTo(travel.now + steps * Math.abs(travel.picture.level_step ?? 1));
  }

  #point(slot, [right, down]) {
    if (this.view !== "planes") return;
    const [x, y] = this.#where.place ?? [0, 0];
    this.#where.place = { xy: [right, down], xz: [right, y], yz: [x, right] }[slot];
    if (slot === "xy") this.update();
    else this.moveTo(countAt(this.viewers[slot].picture, 1, down));
  }

  // The settings that keep only the marked region, or null.
  get #cropping() {
    const { picture, mark } = this.#viewer ?? {};
    if (!picture || mark?.tool !== "region" || this.#subject.names.is_volume) return null;
    const [across, down] = regionOf(picture, mark).map((ends) => ends.join(":"));
    const [rows, columns] = this.slice?.settings.roi.includes(",") ? this.slice.settings.roi.split(",") : [":", ":"];
    const levels = { [picture.level_name === "row" ? "rows" : "slice_range"]: down };
    return {
      xy: { roi: `${down},${across}` }, xz: { roi: `${rows},${across}`, ...levels }, yz: { roi: `${across},${columns}`, ...levels },
      projection: { rows: down, columns: across }, sinogram: { frames: down, columns: across },
    }[picture.view];
  }

  #crop() {
    this.#chose(this.#cropping);
    this.#useTool("move");
  }

  // ---- Drawing

  #crossOf(slot, picture) {
    if (this.view !== "planes" || !picture || !this.slice) return null;
    const [x, y] = (this.#where.place ?? [0, 0]).map((at, i) => placeOf(this.slice, i, countAt(this.slice, i, at)));
    const level = slot === "xy" ? 0 : placeOf(picture, 1, this.#travel.now);
    return { xy: { place: [x, y], colours: ["--yz", "--xz"] }, xz: { place: [x, level], colours: ["--yz", "--xy"] }, yz: { place: [y, level], colours: ["--xz", "--xy"] } }[slot];
  }

  #drawViewer(slot, wish) {
    const viewer = this.viewers[slot];
    const { picture, refusal } = this.fetcher.slots.get(slot) ?? {};
    viewer.picture = picture;
    viewer.notice.textContent = picture || this.refusal ? "" : this.#subject ? "Working…" : "Choose a scan or a volume from the list.";
    $(`#${slot}`).classList.toggle("outdated", Boolean(refusal) || !wish || (!this.fetcher.isCurrent(slot, wish) && this.fetcher.busyMs > 400));
    const across = { xy: picture?.level_name, xz: "y", yz: "x" }[slot];
    viewer.title.textContent = this.view === "planes" && picture ? `${slot.toUpperCase()} · ${across} ${picture.position}` : "";
    viewer.draw(this.contrast.shades, { pinned: slot === "xy" && this.#pinned, cross: this.#crossOf(slot, picture) });
  }

  #drawTravel() {
    const travel = this.#travel;
    const { times, time } = this.slice ?? {};
    $("#travel").hidden = !travel;
    $("#play").hidden = this.view !== "projection";
    setText($("#play"), this.#isPlaying ? "Pause" : "Play");
    $("#time-holder").hidden = !(times > 1) || isOfFrames(this.view);
    Object.assign($("#time"), { max: times - 1, value: this.#where.time ?? time });
    $("#time-number").value = `${$("#time").value} of ${times}`;
    if (!travel) return;
    const { name, first, last, now, picture } = travel;
    $("#position-name").textContent = name;
    for (const input of [$("#position"), $("#position-number")]) {
      [input.min, input.max] = [first, last];
      if (input.shown !== now || input !== document.activeElement) input.value = input.shown = now;
    }
    $("#position-note").value = this.view === "projection" ? `${brief(picture.angle_deg, 5)}°` : `${first} to ${last}`;
  }

  #describeDifference() {
    const [then, now] = [this.#pinned, this.slice].map(({ wish, position, level_name }) => ({ ...wish.options, ...wish.settings, [level_name]: position }));
    const names = Object.keys({ ...then, ...now }).filter((name) => then[name] !== now[name]);
    return [[then, this.#pinned], [now, this.slice]].map(([texts, { settings }]) =>
      listed(Object.fromEntries(names.map((name) => [name, texts[name] ?? usedText(settings[name] ?? "none")]))));
  }

  #drawComparison() {
    const compares = Boolean(this.#pinned && this.slice) && SLOTS[this.view].includes("xy");
    press($("#pin"), Boolean(this.#pinned));
    $("#pin").disabled = !this.slice || !SLOTS[this.view].includes("xy");
    $("#comparison").hidden = !compares;
    if (!compares) return;
    const [then, now] = this.#describeDifference();
    $("#wipe").value = this.viewers.xy.wipe;
    $("#pinned-label").textContent = then ? `Pinned: ${then}` : "Pinned";
    $("#current-label").textContent = now ? `Now: ${now}` : "Now change a setting";
  }

  #drawMeasure() {
    const { picture, mark, tool } = this.#viewer ?? {};
    const isMarked = Boolean(picture && mark);
    $("#measure").hidden = !picture || tool === "move";
    $("#profile").hidden = tool !== "profile";
    $("#crop").hidden = !this.#cropping;
    setText($("#measured"), !isMarked ? `Drag a ${tool === "region" ? "rectangle" : "line"} in the picture`
      : tool === "region" ? describeRegion(picture, mark) : `Length ${lengthOf(picture, mark)}`);
    const curves = isMarked ? [picture.view === "xy" && this.#pinned && [this.#pinned, "--axis"], [picture, "--xy"]] : [];
    if (tool === "profile") drawProfiles($("#profile"), curves.filter(Boolean), mark);
  }

  draw() {
    const wishes = new Map(this.#needs());
    $("#stage").dataset.shows = this.view;
    for (const button of all("[data-view]")) {
      press(button, button.dataset.view === this.view);
      button.disabled = !this.#subject || (isOfFrames(button.dataset.view) && (this.#subject.names.is_volume || !this.#subject.names.path));
    }
    for (const button of all("[data-tool], #zoom-in, #zoom-out")) button.disabled = !this.#subject || this.view === "volume";
    $("#sweep").hidden = !this.strip.setting || !SLOTS[this.view].includes("xy");
    $("#unit").textContent = (isOfFrames(this.view) ? this.#travel?.picture.quantity : this.slice?.settings.unit) ?? "";
    this.#drawTravel();
    this.#drawComparison();
    this.#drawMeasure();
    this.contrast.draw();
    for (const slot of SLOTS[this.view])
      if (slot !== "volume") this.#drawViewer(slot, wishes.get(slot));
    if (this.view === "volume") {
      const isCurrent = wishes.has("volume") && this.fetcher.isCurrent("volume", wishes.get("volume")) && !this.refusal;
      $("#volume").classList.toggle("outdated", !isCurrent);
      this.rendering.draw(this.fetcher.slots.get("volume")?.picture, this.refusal ? "" : "Making a binned volume…");
    }
    const { setting } = this.strip;
    const tileAt = (i) => (this.fetcher.isCurrent(`sweep ${i}`, this.#sweepWish(i)) ? this.fetcher.slots.get(`sweep ${i}`) : null);
    this.strip.draw(tileAt, this.#subject?.choices.settings[setting], this.viewers.xy, this.contrast.shades, (value) => this.#chose({ [setting]: value }));
  }
}
