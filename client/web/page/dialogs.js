// The dialogs that write files: a volume, a batch, and the settings.

import { ask } from "./api.js";
import { $, counted, lastName } from "./dom.js";
import { listed, withChanges } from "./form.js";

const CROPS = ["rows", "roi", "slice_range", "frames", "columns", "bin"];
const folderOf = (path) => path.slice(0, path.lastIndexOf("/"));
const stemOf = (path) => lastName(path).replace(/\.[^.]*$/, "");

// The scans' own folder may not be writable, so the one that was last typed comes again.
let outputFolder = null;

export function openOrder(inputs, isBatch, choices, started) {
  const form = $("#order form");
  const { output, force, compress, own_center, command, start } = form.elements;
  const folder = outputFolder ?? folderOf(inputs[0]);
  const suggested = (output.value = isBatch ? `${outputFolder ?? `${folder}/volumes`}/{name}.h5` : `${folder}/${stemOf(inputs[0])}_rec.h5`);
  const hasCenter = isBatch && !Number.isNaN(Number(choices.settings.center));
  const crops = Object.entries(choices.settings).filter(([name]) => CROPS.includes(name));
  $("#order h2").textContent = isBatch ? `Reconstruct ${counted(inputs.length, "scan")}` : `Reconstruct ${lastName(inputs[0])}`;
  $("#order-note").textContent = crops.length ? `This is not the whole scan: ${listed(Object.fromEntries(crops))}.` : "";
  $("#force-label").textContent = isBatch ? "Make volumes that are up to date again" : "Replace it if it exists";
  own_center.parentElement.hidden = !hasCenter;
  [force.checked, own_center.checked] = [false, true];

  const order = () => ({
    inputs, batch: isBatch, output: output.value.trim(), force: force.checked, compress: compress.checked, options: choices.options,
    settings: withChanges(choices.settings, hasCenter && own_center.checked ? { center: "" } : {}),
  });
  const complain = (text) => ($("#order-problem").textContent = text);
  form.oninput = async () => {
    const asked = JSON.stringify(order());
    command.value = "";
    $("#order-settings").textContent = `Settings: ${listed({ ...order().options, ...order().settings }) || "the defaults"}`;
    const answer = await ask("command", order()).catch((refusal) => refusal);
    if (asked !== JSON.stringify(order())) return;
    command.value = answer.command ?? "";
    start.disabled = Boolean(complain(answer.message ?? (answer.exists && !force.checked ? "That output exists already." : "")));
    $("#copy").textContent = "Copy the command";
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const answer = await ask("start", order()).catch((refusal) => refusal);
    if (complain(answer.message ?? "")) return;
    if (output.value[0] === "/" && folderOf(output.value) !== folderOf(suggested) && !folderOf(output.value).includes("{")) outputFolder = folderOf(output.value);
    $("#order").close();
    started();
  };
  // Unlike the clipboard's own interface, this also works over plain HTTP.
  $("#copy").onclick = () => {
    command.select();
    $("#copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  };
  form.oninput();
  $("#order").showModal();
}

// `beside` is the scan's path, or any in a folder to write to.
export function openSave(beside, choices, saved) {
  const form = $("#save form");
  const { path, force } = form.elements;
  path.value = `${outputFolder ?? folderOf(beside)}/${stemOf(beside)}_settings.json`;
  [force.checked, $("#save-problem").textContent] = [false, ""];
  form.onsubmit = async (event) => {
    event.preventDefault();
    const answer = await ask("save_settings", { path: path.value.trim(), beside, force: force.checked, ...choices }).catch((refusal) => refusal);
    if (($("#save-problem").textContent = answer.message ?? "")) return;
    $("#save").close();
    saved(answer.path);
  };
  $("#save").showModal();
}

for (const dialog of ["#order", "#save"]) $(`${dialog} .dismiss`).onclick = () => $(dialog).close();
