// The live page's drawer of settings, its 3-D view, and its word on what the live views leave out.

import { askForPicture, token } from "./api.js";
import { $, press, setText } from "./dom.js";
import { showFollowing, tuneFollowing } from "./following.js";
import { Form, withChanges } from "./form.js";
import { Rendering } from "./rendering.js";

const VOLUME_REST_MS = 1000;
const NEEDS_TOKEN = "This needs the token: open the address that tomoctl web printed.";
// These change no voxel, or none that the eye could tell.
const UNSEEN = ["center_rows", "checks", "bad_frames", "overhang", "air", "precision", "kernel", "output_type", "output_range"];

// The centre and the filter are controls of their own.
const typedIn = ({ settings, center, filter }) =>
  withChanges(settings, { center: center === "auto" ? "" : String(center), filter: filter === "auto" ? "" : filter });

export class LiveTuning {
  #form;
  #rendering;
  #now = {}; // the controls, the status and a slice's picture
  #volume = {}; // its `picture` or its `problem`, and the `key` of what it shows
  #isFetching = false;
  #redraw;

  // `change` takes controls. `complain` takes a refusal.
  constructor(tables, change, complain, redraw) {
    const choose = (typed) => {
      const { center = "auto", filter = "auto", ...settings } = typed;
      change({ center, filter, settings });
    };
    const toggle = (button, ...parts) => {
      $(button).onclick = () => {
        for (const part of parts) $(part).hidden = !$(part).hidden;
        press($(button), !$(parts[0]).hidden);
        redraw();
      };
    };
    this.#redraw = redraw;
    this.#form = new Form({ settings: tables.settings }, (group, texts) => choose(withChanges(typedIn(this.#now.controls), texts)));
    this.#rendering = new Rendering($("#volume"), redraw);
    toggle("#tune", "#drawer");
    toggle("#show-volume", "#volume", "#projection .frame");
    for (const name of ["tilt", "turn"]) $(`#${name}`).oninput = ({ target }) => change({ [`${name}_deg`]: target.valueAsNumber });
    $("#reset").onclick = () => (choose({}), change({ tilt_deg: 0, turn_deg: 0 }));
    $("#adopt").onclick = () => {
      const { status, picture, controls } = this.#now;
      tuneFollowing(status, status.scans.find(({ scan }) => scan === picture.scan)?.source, typedIn(controls)).catch(complain);
    };
    Object.assign($("#workbench-link"), { hidden: !token, href: `workbench?token=${encodeURIComponent(token)}` });
    this.complain = complain;
  }

  // It is a job, so it has all the corrections, and is made only as often as the devices can spare.
  async #fetchVolume({ scan, first_frame, last_frame }, typed) {
    const key = JSON.stringify([scan, last_frame, typed]);
    if (this.#isFetching || key === this.#volume.key) return;
    this.#isFetching = true;
    const [began, isRecent] = [performance.now(), this.#now.controls.span === "half_turn"];
    const settings = { ...(isRecent && { frames: `${first_frame}:${last_frame + 1}` }), ...typed };
    this.#volume = await askForPicture({ scan, view: "volume", settings }).then(
      (picture) => ({ picture, key }), ({ message }) => ({ problem: message }));
    this.#redraw();
    setTimeout(() => ((this.#isFetching = false), this.#redraw()), Math.max(VOLUME_REST_MS, performance.now() - began));
  }

  show(controls, status, picture) {
    this.#now = { controls, status, picture };
    const typed = typedIn(controls);
    const leftOut = (picture?.left_out ?? []).filter((name) => !UNSEEN.includes(name));
    const link = new URLSearchParams({ scan: picture?.scan, settings: JSON.stringify(typed) });
    $("#left-out").hidden = !leftOut.length;
    setText($("#left-out span"), `The live slices leave out ${leftOut.join(", ")}.`);
    Object.assign($("#left-out a"), { hidden: !token, href: `${$("#workbench-link").href}#${link}` });
    showFollowing(status, this.complain);
    Object.assign($("#adopt"), { disabled: !token || !picture || !Object.keys(typed).length, title: token ? "" : NEEDS_TOKEN });
    for (const name of ["tilt", "turn"]) $(`#${name}`).previousElementSibling.value = $(`#${name}`).value = controls[`${name}_deg`];
    if (!$("#drawer").hidden)
      this.#form.show({ settings: typed }, picture?.stated, Object.fromEntries(leftOut.map((name) => [name, "left out of the live slices"])));
    if ($("#volume").hidden) return;
    if (token && picture) this.#fetchVolume(picture, typed);
    this.#rendering.draw(picture && this.#volume.picture, !token ? NEEDS_TOKEN : !picture ? "Waiting for frames" : (this.#volume.problem ?? "Making a binned volume…"));
  }
}
