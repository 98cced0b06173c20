// The lists of scans and devices. Names come from other clients, and are only ever set as text.

import { brief, bytes } from "./dom.js";

const MOST_SCANS = 200;
const MOODS = { ready: "good", open: "good", heating: "wary", down: "bad", aborted: "bad", ended: "faint" };

export const scanName = (scan) => scan.name || `Scan ${scan.scan}`;

// Rows are kept and refilled, so that a click or a scroll survives an update. A cell is [text, class] or a share.
function fill(list, items, tag, describe) {
  while (list.children.length > items.length) list.lastChild.remove();
  items.forEach((item, i) => {
    const row = list.children[i] ?? list.appendChild(document.createElement(tag));
    describe(item, row).forEach((cell, k) => {
      const element = row.children[k] ?? row.appendChild(document.createElement(cell.length ? "span" : "progress"));
      if (!cell.length) element.value = cell;
      else if (element.textContent !== cell[0])
        [element.textContent, element.title, element.className] = [cell[0], cell[0], cell[1] ?? ""];
    });
  });
}

export function showStatus({ scans, devices, jobs, memory }, shownScan) {
  const newest = scans.filter(({ copy }) => !copy).sort((a, b) => b.scan - a.scan).slice(0, MOST_SCANS);
  fill(document.querySelector("#scans .list"), newest, "button", (scan, row) => {
    const frames = Math.min(scan.frames, Math.floor(scan.lines_stored / scan.rows));
    Object.assign(row, { className: "scan", value: scan.scan });
    row.disabled = scan.kind === "streamed" || scan.state === "aborted" || scan.content === "volume";
    row.setAttribute("aria-current", scan.scan === shownScan);
    return [
      [`#${scan.scan}`, "faint"],
      [scanName(scan)],
      [scan.state, `state ${MOODS[scan.state]}`],
      [scan.kind, "faint"],
      [`${scan.columns} × ${scan.rows} ${scan.pixel_type}`, "faint"],
      frames / scan.frames,
      [`${frames} / ${scan.frames}`],
      [bytes(scan.bytes), "faint"],
    ];
  });
  fill(document.querySelector("#devices .list"), devices, "div", (device, row) => {
    row.className = "device";
    return [
      [device.name],
      [device.state, `state ${MOODS[device.state]}`],
      [device.state === "ready" ? `${brief(device.rate)} GUPS` : ""],
      [[device.model, `${device.slabs_done} slabs`].filter(Boolean).join(" · "), "faint"],
      [device.last_fault ? `Restarts: ${device.restarts} · ${device.last_fault}` : "", "wary"],
    ];
  });
  document.querySelector("#memory").value =
    `${bytes(memory.scan_available_bytes)} of ${bytes(memory.scan_bytes)} available`;
  document.querySelector("#jobs").value = jobs.length ? `${jobs.length} ${jobs.length > 1 ? "jobs" : "job"}` : "";
}
