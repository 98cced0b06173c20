// Follows the server's state, and sends it the user's changes. The page asks for the next pictures only when it has
// drawn the last, so a slow browser simply sees fewer.

import { autoShades, Contrast, sample } from "./contrast.js";
import { $, all, brief, clamp, onNextFrame, press } from "./dom.js";
import { LiveTuning } from "./live_tuning.js";
import { label, middle, Pane, parseLivePicture, reach, rowsOf } from "./pane.js";
import { scanName, showStatus } from "./tables.js";

const PATIENCE_MS = 15000;
const RETRY_MS = 1000;
const RATE_OVER_MS = 3000;
const POSITIONS = { xy: "row", xz: "y", yz: "x" };

let state = null;
let unreachable = false;
let refusal = "";
let sending = null; // changes on their way, and those that wait behind them
let waiting = {};
let arrivals = []; // of recent projections
let projectionShades = [0, 1];

const tables = await (await fetch("api/form")).json();
const redraw = onNextFrame(draw);
const tuning = new LiveTuning(tables, change, ({ message }) => ((refusal = message), redraw()), redraw);
const contrast = new Contrast(redraw);
const panes = ["xy", "xz", "yz", "projection"].map((plane) => new Pane(plane, movePlanes, redraw));
const slices = panes.slice(0, 3);
const projection = panes[3];

const controls = () => ({ ...state.controls, ...sending, ...waiting });
const slicePicture = () => slices.find((pane) => pane.picture)?.picture;
const anyPicture = () => slicePicture() ?? projection.picture;
const numberOr = (value, fallback) => (typeof value === "number" ? value : fallback);
const center = () => numberOr(controls().center, anyPicture()?.settings.center);
const ask = (path, options) => fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });

function accept(newer) {
  if (!state || unreachable || newer.serial > state.serial) state = newer;
}

// One request at a time, so that a drag sends only where it is now.
async function change(values) {
  Object.assign(waiting, values);
  redraw();
  while (!sending && Object.keys(waiting).length) {
    [sending, waiting] = [waiting, {}];
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await ask("api/controls", { method: "POST", headers, body: JSON.stringify(sending) });
      refusal = response.ok ? "" : await response.text();
      if (response.ok) accept(await response.json());
    } catch {
      unreachable = true;
    }
    sending = null;
    redraw();
  }
}

// Where a plane may lie.
function limits(name) {
  const picture = anyPicture();
  const [first, end] = rowsOf(picture.settings);
  const half = reach(picture.settings, (picture.width - 1) * picture.step + 1);
  return name === "row" ? [first, end - 1] : [-half, half];
}

function movePlanes(coordinates) {
  const names = Object.values(POSITIONS).filter((name) => name in coordinates);
  change(Object.fromEntries(names.map((name) => [name, clamp(Math.round(coordinates[name]), ...limits(name))])));
}

function framesPerSecond() {
  arrivals = arrivals.filter(({ time }) => time > performance.now() - RATE_OVER_MS);
  let [frames, ms] = [0, 0];
  arrivals.forEach((later, i) => {
    const earlier = arrivals[i - 1];
    if (earlier?.scan === later.scan) [frames, ms] = [frames + later.frame - earlier.frame, ms + later.time - earlier.time];
  });
  return ms && (1000 * frames) / ms;
}

function showCondition(picture) {
  const status = state?.status;
  const rate = framesPerSecond();
  const [word, mood, explanation] =
    unreachable ? ["No connection", "bad", "tomoctl web does not answer. Trying again…"]
    : !state ? ["Connecting", ""]
    : !status ? ["No daemon", "bad", `Waiting for the daemon: ${state.problem}`]
    : !status.devices.some((device) => device.state === "ready") ? ["No device is ready", "wary"]
    : rate > 0 ? [`Live · ${brief(rate, 2)} frames/s`, "good"]
    : status.scans.some((scan) => scan.state === "open") ? ["Scan open", "good"]
    : ["Idle", ""];
  Object.assign($("#condition"), { textContent: word, className: `pill ${mood}` });
  Object.assign($("#banner"), { textContent: explanation ?? refusal, hidden: !(explanation ?? refusal) });
  document.body.classList.toggle("stale", Boolean(explanation));
  $("#title").textContent = picture ? scanName(picture) : "No scan";
  document.title = picture ? `${scanName(picture)} · tomod` : "tomod";
  const { frames, first_frame, last_frame, settings } = slicePicture() ?? {};
  $("#summary").textContent = !settings ? ""
    : `${frames} frames, ${first_frame} to ${last_frame}${settings.bin > 1 ? ` · binned by ${settings.bin}` : ""}`;
}

function showControls(picture) {
  const now = controls();
  press($("#follow"), now.scan === "auto");
  press($("#auto-center"), now.center === "auto");
  for (const button of all("[data-span]")) press(button, button.dataset.span === now.span);
  if (document.activeElement !== $("#center")) $("#center").value = center()?.toFixed?.(2) ?? "";
  $("#center-note").value = picture?.poses ? "from the poses" : slicePicture()?.center_is_provisional ? "provisional" : "";
  for (const control of all("#center, [data-nudge]")) control.disabled = Boolean(picture?.poses);
  $("#unit").textContent = picture?.settings.unit ?? "";
  const menu = $("#filter");
  if (!menu.length) menu.append(new Option("Scan's own", "auto"), ...state.filters.map((name) => new Option(name)));
  if (menu.dataset.shown !== now.filter) menu.value = menu.dataset.shown = now.filter;
}

function showPanes(picture) {
  const now = controls();
  const coordinates = picture && {
    x: numberOr(now.x, 0),
    y: numberOr(now.y, 0),
    row: numberOr(now.row, panes[0].picture?.position ?? middle(rowsOf(picture.settings))),
    column: center(),
  };
  for (const pane of panes) {
    const name = POSITIONS[pane.plane];
    const position = name && pane.picture?.position;
    const outside = position && Math.abs(clamp(position, ...limits(name)) - position) > pane.picture.step;
    pane.notice.textContent = outside ? "This plane lies outside the scan"
      : pane.picture ? "" : (state.planes[pane.plane].problem ?? "Waiting for frames");
    pane.caption.value = !pane.picture ? ""
      : name ? `${label(name, pane.picture.settings)} ${brief(position, 6)}` : `frame ${pane.picture.last_frame}`;
    if (name) pane.slider.disabled = !picture;
    if (name && picture) {
      [pane.slider.min, pane.slider.max] = limits(name);
      pane.slider.value = coordinates[name];
    }
    pane.draw(name ? contrast.shades : projectionShades, coordinates);
  }
}

function draw() {
  const picture = anyPicture();
  showCondition(picture);
  contrast.draw();
  if (!state) return;
  showControls(picture);
  showPanes(picture);
  tuning.show(controls(), state.status, slicePicture());
  if (state.status) showStatus(state.status, picture?.scan);
}

// Returns whether the pane has changed.
async function fetchPicture(pane) {
  const { serial } = state.planes[pane.plane];
  if (serial === pane.serial) return false;
  const response = serial === null ? null : await ask(`api/pictures/${pane.plane}`);
  pane.picture = response?.ok ? parseLivePicture(await response.arrayBuffer()) : null;
  pane.serial = serial;
  return true;
}

async function refresh(seen) {
  accept(await (await ask(`api/state?after=${seen}`)).json());
  unreachable = false;
  const { serial } = state;
  const changed = await Promise.all(panes.map(fetchPicture));
  if (slices.some((_, i) => changed[i])) contrast.update(slices.map((pane) => pane.picture).filter(Boolean));
  if (changed[3] && projection.picture) {
    projectionShades = autoShades(sample([projection.picture]));
    arrivals.push({ time: performance.now(), scan: projection.picture.scan, frame: projection.picture.last_frame });
  }
  return serial;
}

for (const pane of slices) pane.slider.oninput = () => movePlanes({ [POSITIONS[pane.plane]]: pane.slider.valueAsNumber });
for (const button of all("[data-span]")) button.onclick = () => change({ span: button.dataset.span });
for (const button of all("[data-nudge]"))
  button.onclick = () => anyPicture() && change({ center: center() + Number(button.dataset.nudge) });
$("#center").onchange = ({ target }) => change({ center: target.value ? target.valueAsNumber : "auto" });
$("#auto-center").onclick = () => change({ center: "auto" });
$("#filter").onchange = ({ target }) => change({ filter: target.value });
$("#follow").onclick = () => change({ scan: "auto" });
$("#scans .list").onclick = ({ target }) => {
  const row = target.closest("button:enabled");
  if (row) change({ scan: Number(row.value) });
};

for (let seen = 0; ; ) {
  try {
    seen = await refresh(seen);
  } catch {
    [unreachable, seen] = [true, 0];
  }
  redraw();
  // A hidden tab gets no frames, and so asks for nothing.
  await new Promise((resume) => (unreachable ? setTimeout(resume, RETRY_MS) : requestAnimationFrame(resume)));
}
