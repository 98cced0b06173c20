// The findings of the checks, each with buttons for what the user can do about it.

import { $, make, refill } from "./dom.js";

const set = (label, settings) => ({ label, settings });
const edit = (field, label = `Set ${field}`) => ({ label, field });
const sweep = (field) => ({ label: `Sweep ${field}`, sweep: field });
const see = (view, label) => ({ label, view });
const frames = see("projection", "See the projections");
const byAir = set("Normalise by air", { normalize: "air" });
const keepsOrDrops = ({ bad_frames }) =>
  [bad_frames === "keep" ? set("Leave them out", { bad_frames: "" }) : set("Keep them", { bad_frames: "keep" })];

// A list, or a function that makes one from the settings in use and the finding's picture.
const REMEDIES = {
  center_doubtful: [sweep("center")],
  roll_doubtful: [sweep("detector_roll")],
  tilt_doubtful: [sweep("axis_tilt")],
  align_doubtful: [sweep("align")],
  missing_wedge: [set("Use total variation", { method: "tv" }), edit("angles")],
  short_arc: [set("Use total variation", { method: "tv" }), edit("angles")],
  tilt_without_turn: [edit("angles")],
  repaired_pixels: [frames],
  outside_field: [set("Show all voxels", { mask: "none" }), edit("center_row")],
  unseen_slices: [set("Fit the volume to the helix", { slices: "", volume_offset_z: "" })],
  coarse_voxels: ({ voxel_size, pixel_size, source_axis, source_detector }) => {
    const bin = Math.floor((parseFloat(voxel_size) / parseFloat(pixel_size)) * (parseFloat(source_detector) / parseFloat(source_axis) || 1));
    return [set(`Bin by ${Math.min(bin, 32)}`, { bin: String(Math.min(bin, 32)) })];
  },
  bad_projections: (used) => [...keepsOrDrops(used), frames],
  bad_flats: keepsOrDrops,
  bad_darks: keepsOrDrops,
  flats_darks_swapped: ({ bad_frames }) => [bad_frames === "keep" ? set("Swap them", { bad_frames: "" }) : set("Use them as stored", { bad_frames: "keep" })],
  no_signal: [frames, edit("flats"), edit("values")],
  impossible_transmission: [set("Take as counts, normalise by air", { values: "counts", normalize: "air" }), edit("white")],
  air_level: [byAir],
  flicker: [byAir, set("Use the monitor", { normalize: "monitor" })],
  overhang: [set("Use total variation, which allows for it", { method: "tv" })],
  offset_unused: [set("Use offset weights", { weighting: "offset" })],
  offset_without_turn: [edit("angles")],
  axis_along_rows: [{ label: "Transpose the frames", options: { transpose: "true" } }],
  turns_other_way: ({ rotation }) => [set("Turn the other way", { rotation: rotation === "cw" ? "ccw" : "cw" })],
  opposed_views_differ: [set("Align the views", { align: "auto" }), edit("angles"), edit("helix_pitch")],
  sample_changed: (used, { about }) => {
    const turn = Math.round((360 * (about.projections - 1)) / Math.abs(about.last_angle_deg - about.first_angle_deg));
    return turn ? [set("Use the first turn", { frames: `0:${turn}` }), set("A volume for each turn", { series: String(turn) })] : [edit("frames")];
  },
  hardening_ignored: [edit("beam_hardening")],
  uneven_numbering: [edit("angles")],
  all_zero: [edit("flats")],
  constant_used: [edit("flats"), edit("darks")],
  angles_narrow: (used, { about }) => {
    const span = [about.first_angle_deg, about.last_angle_deg].map((angle) => Number(((angle * 180) / Math.PI).toFixed(4)));
    return [{ label: "Take them as radians, evenly spaced", options: { angles: span.join(":"), angles_inclusive: "true" } }];
  },
  angles_assumed: [edit("angles")],
  angles_guessed: [edit("angles")],
  angle_file_missing: [edit("angles")],
  shift_sign_assumed: [edit("shifts")],
  row_shifts_ignored: [set("Align the views", { align: "auto" }), edit("shifts")],
  translation_ignored: [edit("pixel_size"), edit("shifts")],
  pitch_assumed: ({ helix_pitch }) => [set("Try the other sign", { helix_pitch: `${-parseFloat(helix_pitch)}m` })],
  roll_chosen: [sweep("detector_roll")],
  roll_ignored: [sweep("detector_roll")],
  offset_along_beam: [edit("source_axis")],
  pixels_taken_square: [edit("pixel_height")],
  flip_assumed: [sweep("flip")],
  orientation_ignored: [sweep("flip"), edit("transpose")],
  pixel_mask_ignored: [edit("flats")],
};

// `apply` gets a remedy. It is null for a volume, whose findings are history.
export function showFindings(picture, apply) {
  const findings = [picture?.input, picture].flatMap((report) => (report?.warnings ?? []).map((text, i) => [report.warning_codes[i], text]));
  const remediesFor = (code) => {
    const remedies = (apply && REMEDIES[code]) || [];
    return Array.isArray(remedies) ? remedies : remedies(picture.settings, picture);
  };
  refill($("#findings"), [Boolean(picture), findings.map(([code, text]) => [text, remediesFor(code)])], () => [
    picture && !findings.length && make("p", { className: "good" }, "No findings"),
    ...findings.map(([code, text]) => make("div", { className: "finding", "data-code": code },
      make("p", {}, text),
      ...remediesFor(code).map((remedy) => make("button", { onclick: () => apply(remedy) }, remedy.label)))),
  ]);
}
