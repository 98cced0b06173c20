// The settings of the scans that a source has yet to send.

import { ask, token } from "./api.js";
import { $, make, refill } from "./dom.js";
import { listed } from "./form.js";

// What was tuned before stays, unless it is tuned again.
export function tuneFollowing(status, source, settings) {
  if (!source) return Promise.reject(new Error("This scan's sender has not named itself as a source, as tomoctl feed does."));
  return ask("tune_source", { source, settings: { ...status?.tuned_sources?.[source], ...settings } });
}

export function showFollowing(status, failed) {
  const tuned = status?.tuned_sources ?? {};
  refill($("#following"), tuned, () => Object.entries(tuned).map(([source, settings]) =>
    make("p", { className: "notice" }, make("span", {}, `New scans from ${source} take ${listed(settings)}.`),
      token && make("button", { onclick: () => ask("tune_source", { source }).catch(failed) }, "Stop"))));
}
