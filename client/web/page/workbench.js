// The workbench: which dataset is open, what the user has chosen for it, and what the server is doing.

import { ask, token } from "./api.js";
import { openOrder, openSave } from "./dialogs.js";
import { $, brief, counted, lastName, make, onNextFrame, refill, setText } from "./dom.js";
import { Files } from "./files.js";
import { showFollowing, tuneFollowing } from "./following.js";
import { Form, listed } from "./form.js";
import { hasAny, History, NOTHING } from "./history.js";
import { isOver, showTasks } from "./queue.js";
import { showFindings } from "./remedies.js";
import { Stage } from "./stage.js";

const POLL_MS = 400;
const SAYING_MS = 8000;
const WHOLE = {
  held: "in memory", too_large: "too large for the daemon's memory, so rows are read as needed",
  failed: "not all of it could be loaded, so rows are read as needed",
};

let state = null; // the server's
let outage = null; // why it is not known
let dataset = null; // {path, is_volume} or {scan}
let history = new History("");
let earlier = null; // {name, choices} of the scan that was tuned before
let saying = "";
let sayingTimer;
let overTasks = 0;

const tables = await (await fetch("api/form")).json();
const histories = new Map();
const redraw = onNextFrame(draw);
const files = new Files(open, redraw);
const stage = new Stage((settings) => change({ settings }), redraw);
const form = new Form(tables, (group, texts, goesOn) => change({ [group]: texts }, goesOn), sweep);

const isTunable = () => Boolean(dataset) && !dataset.is_volume;
const datasetName = () => (dataset.path ? lastName(dataset.path) : stage.slice?.about.name || `Scan ${dataset.scan}`);

function say(text) {
  clearTimeout(sayingTimer);
  saying = text;
  sayingTimer = setTimeout(() => ((saying = ""), redraw()), SAYING_MS);
  redraw();
}
const complain = ({ message }) => say(message);

function takeChoices() {
  if (isTunable()) stage.choose(history.choices);
}

function change(changes, goesOn) {
  history.change(changes, goesOn);
  takeChoices();
}

function replace(choices) {
  history.replace(choices);
  takeChoices();
}

function sweep(field, now) {
  if (stage.view !== "planes") stage.look("slice");
  stage.strip.open(field, now);
}

function applyRemedy(remedy) {
  if (remedy.field) form.reveal(remedy.field);
  else if (remedy.view) stage.look(remedy.view);
  else if (remedy.sweep) sweep(tables.settings.find(({ name }) => name === remedy.sweep), String(stage.slice.settings[remedy.sweep]));
  else change(remedy);
}

async function loadSettings(path) {
  const { settings, options, warnings } = await ask("load_settings", { path });
  replace({ settings, options });
  say([`The settings are now those of ${lastName(path)}`, ...warnings].join("; but ") + ".");
}

// An entry of the list. One that is open already is read again.
function open({ kind, path, scan }) {
  if (kind === "settings") return isTunable() ? loadSettings(path).catch(complain) : say("Open a scan first, and then its settings.");
  if (isTunable() && hasAny(history.choices) && (dataset.path !== path || dataset.scan !== scan)) earlier = { name: datasetName(), choices: history.choices };
  dataset = scan ? { scan } : { path, is_volume: kind === "volume" };
  const name = JSON.stringify(dataset);
  histories.set(name, (history = histories.get(name) ?? new History(name)));
  window.history.replaceState(null, "", `#${new URLSearchParams(scan ? { scan } : { kind, path })}`);
  $("#form").scrollTop = 0;
  stage.open({ names: dataset, choices: history.choices });
}

function describeDataset() {
  const { about, full_shape, levels, times } = stage.slice ?? {};
  if (!stage.slice) return "";
  const volume = `${Math.ceil((levels[1] - levels[0]) / Math.abs(stage.slice.level_step))} × ${full_shape[1]} × ${full_shape[2]} voxels${times ? `, ${times} times` : ""}`;
  if (!about) return volume;
  const { whole, loaded } = state?.open.find(({ path }) => path === dataset.path) ?? {};
  return [
    about.parts > 0 && `the first of ${about.parts} connected scans`,
    `${about.projections} projections of ${about.rows} × ${about.columns}`,
    about.last_angle_deg !== undefined && `${brief(about.first_angle_deg, 4)}° to ${brief(about.last_angle_deg, 4)}°`,
    `→ ${volume}`,
    whole === "loading" ? `loading, ${Math.floor(100 * loaded)}%` : WHOLE[whole],
  ].filter(Boolean).join(" · ").replace("· →", "→");
}

function showCondition() {
  const { refusal } = stage;
  const problem = outage?.message ?? (state?.problem && `Waiting for the daemon: ${state.problem}`);
  const isWaiting = [0, 401, 409, 503].includes(refusal?.status);
  const progress = state?.open.find(({ path, scan }) => path === (dataset?.path ?? "") && scan === (dataset?.scan ?? -1))?.progress;
  const [word, mood] = outage ? [outage.status === 401 ? "No token" : "No connection", "bad"]
    : !state ? ["Connecting", ""] : problem ? ["No daemon", "bad"]
    : !stage.isCurrent ? [progress ? `Working, ${Math.floor(100 * progress)}%` : "Working", "wary"]
    : refusal ? ["Refused", "bad"] : ["Ready", "good"];
  setText($("#condition"), word);
  $("#condition").className = `pill ${mood}`;
  setText($("#banner"), problem || "");
  $("#banner").hidden = !problem;
  setText($("#refusal p"), refusal && !(isWaiting && problem) ? refusal.message : "");
  $("#refusal").hidden = !$("#refusal p").textContent;
  $("#undo-refused").hidden = isWaiting || !isTunable() || !history.past.length;
  $("#as-volume").hidden = refusal?.status === 403 || isWaiting || !dataset?.path || dataset.is_volume || Boolean(stage.slice);
  const named = isTunable() && !isWaiting ? form.namedIn(refusal?.message ?? "") : [];
  refill($("#named"), named, () => named.map((name) => make("button", { onclick: () => form.reveal(name) }, `Set ${name}`)));
  setText($("#saying"), saying);
  $("#saying").hidden = !saying;
}

function showActions() {
  const { slice } = stage;
  const isSound = Boolean(slice) && !stage.fetcher.slots.get("xy").refusal;
  for (const part of ["#tuning", "#help", "#steps"]) $(part).hidden = !isTunable();
  $("#record").hidden = !dataset?.is_volume || !slice;
  $("#undo").disabled = !isTunable() || !history.past.length;
  $("#redo").disabled = !isTunable() || !history.future.length;
  $("#reset").disabled = $("#save-settings").disabled = !hasAny(history.choices);
  $("#save-settings").hidden = !state?.folders.length;
  $("#reconstruct").hidden = !isTunable() || Boolean(dataset.scan);
  $("#reconstruct").disabled = !isTunable() || !isSound;
  $("#adopt").hidden = !dataset?.scan;
  $("#adopt").disabled = !isSound || !hasAny(history.choices);
  $("#batch").disabled = !files.chosen.size;
  setText($("#batch"), files.chosen.size ? `Batch of ${counted(files.chosen.size, "scan")}…` : "Batch…");
  $("#inherit").hidden = !earlier || hasAny(history.choices);
  setText($("#inherit"), `Use the settings of ${earlier?.name}`);
  $("#retune").hidden = !slice?.input?.path;
  setText($("#record p"), slice?.input?.path
    ? `Made from ${lastName(slice.input.path)} with ${listed({ center: brief(Number(slice.settings.center), 6), ...slice.input.chosen })}.` : "");
}

function draw() {
  $("#title").textContent = dataset ? datasetName() : "Workbench";
  $("#summary").title = $("#summary").textContent = describeDataset();
  document.title = `${$("#title").textContent} · tomod`;
  showCondition();
  showActions();
  showFindings(stage.slice, isTunable() ? applyRemedy : null);
  showFollowing(state?.status, complain);
  showTasks(state?.tasks ?? [], open);
  files.show(state?.status, dataset);
  const { settings, center_confidence } = (isTunable() && stage.slice) || {};
  const center = center_confidence !== undefined ? `found ${settings.center.toFixed(2)}, with a confidence of ${center_confidence.toFixed(2)}`
    : settings && !history.choices.settings.center ? "as the scan states it; type auto to find it" : "";
  form.show(history.choices, settings, { center });
  stage.draw();
}

// It changes with each tenth of a running scan. A ring is always running, and is renewed by a click.
function revisionOf(id) {
  const { state: word, lines_stored, rows, frames } = state.status.scans.find(({ scan }) => scan === id) ?? {};
  return [state.status.epoch, word, Math.min(10, Math.floor((10 * lines_stored) / rows / frames))].join();
}

async function poll() {
  const wasOut = !state || outage;
  try {
    [state, outage] = [await ask("state"), null];
    const over = state.tasks.filter(isOver).length;
    if (wasOut) files.begin();
    else if (over !== overTasks) files.reload();
    overTasks = over;
    if (dataset?.scan && state.status) stage.revise(revisionOf(dataset.scan));
  } catch (refusal) {
    outage = refusal;
  }
  redraw();
}

// A batch takes the settings of the scan that was last tuned, even while a volume is looked at.
const choicesForBatch = () => (isTunable() ? history.choices : (earlier?.choices ?? NOTHING));

$("#undo").onclick = $("#undo-refused").onclick = () => (history.undo(), takeChoices());
$("#redo").onclick = () => (history.redo(), takeChoices());
$("#reset").onclick = () => replace(NOTHING);
$("#inherit").onclick = () => replace(earlier.choices);
$("#as-volume").onclick = () => open({ kind: "volume", path: dataset.path });
$("#reconstruct").onclick = () => openOrder([dataset.path], false, history.choices, poll);
$("#batch").onclick = () => openOrder([...files.chosen], true, choicesForBatch(), poll);
$("#clear-tasks").onclick = () => ask("clear").then(poll, complain);
$("#save-settings").onclick = () => openSave(dataset.path ?? `${state.folders[0]}/live`, history.choices, (path) => {
  say(`Saved. Use it with --settings-from ${path}`);
  files.reload();
});
$("#adopt").onclick = () => tuneFollowing(state.status, stage.slice.about.source, history.choices.settings).then(poll, complain);
$("#retune").onclick = () => {
  const volume = dataset.path;
  open({ kind: "scan", path: stage.slice.input.path });
  loadSettings(volume).catch(complain);
};
$("#live-link").href = `./${token ? `?token=${encodeURIComponent(token)}` : ""}`;

document.onkeydown = (event) => {
  if ($("dialog[open]")) return;
  const { target } = event;
  const isTyping = target.matches("input[type=text], input[type=search], input[type=number]") && !target.closest(".field");
  const key = (event.ctrlKey || event.metaKey ? "Ctrl-" : "") + (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const button = isTyping ? null : { "Ctrl-z": event.shiftKey ? "#redo" : "#undo", "Ctrl-y": "#redo" }[key];
  const steps = target.matches("input[type=range], select") ? 0 : { PageUp: -1, PageDown: 1 }[key];
  if (button) $(button).click();
  else if (steps) stage.step(steps * (event.shiftKey ? 10 : 1));
  else return;
  event.preventDefault();
};

const linked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
if (linked.path || linked.scan) open({ ...linked, scan: Number(linked.scan) || undefined });
if (linked.settings) replace({ settings: JSON.parse(linked.settings), options: {} });
for (;;) {
  await poll();
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  await new Promise(requestAnimationFrame); // a hidden tab asks for nothing
}
