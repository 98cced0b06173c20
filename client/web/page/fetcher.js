// Fetches the pictures that the workbench needs, one at a time, in the order of need.

import { askForPicture, cancelPicture } from "./api.js";
import { placed } from "./placing.js";

// A request that is no longer the first need gets this long, so that a dragged slider shows pictures on its way.
const GRACE_MS = 250;
const RETRY_MS = 1000;

export class Fetcher {
  // For each slot: the `key` of its last wish, and the `picture` or the `refusal`. After a refusal the old picture stays.
  slots = new Map();
  #inHand = null;
  #timer;
  #needs;
  #arrived;

  // `needs` returns a list of [slot, wish]. `arrived` gets a slot.
  constructor(needs, arrived) {
    [this.#needs, this.#arrived] = [needs, arrived];
  }

  isCurrent(slot, wish) {
    return this.slots.get(slot)?.key === JSON.stringify(wish);
  }

  get busyMs() {
    return this.#inHand ? performance.now() - this.#inHand.began : 0;
  }

  #drop() {
    this.#inHand?.controller.abort();
    this.#inHand = null;
  }

  clear() {
    this.#drop();
    this.slots.clear();
  }

  update() {
    clearTimeout(this.#timer);
    const [slot, wish] = this.#needs().find((need) => !this.isCurrent(...need)) ?? [];
    const key = JSON.stringify(wish);
    if (!slot && this.#inHand) {
      this.#drop();
      cancelPicture();
    }
    if (!slot || key === this.#inHand?.key) return;
    if (this.#inHand && this.busyMs < GRACE_MS) this.#timer = setTimeout(() => this.update(), GRACE_MS - this.busyMs);
    else this.#fetch(slot, wish, key);
  }

  // A wish's `revision` only makes it another one.
  async #fetch(slot, { revision, ...wish }, key) {
    this.#drop();
    const own = (this.#inHand = { key, began: performance.now(), controller: new AbortController() });
    const outcome = await askForPicture(wish, own.controller.signal).then(
      (picture) => ({ picture: placed(Object.assign(picture, { wish }), wish.view, wish.is_volume) }),
      (refusal) => ({ refusal, picture: this.slots.get(slot)?.picture }));
    if (this.#inHand !== own) return;
    this.#inHand = null;
    const status = outcome.refusal?.status;
    const mayPass = [0, 409, 503].includes(status);
    this.slots.set(slot, { ...outcome, key: mayPass ? null : key });
    if (mayPass) this.#timer = setTimeout(() => this.update(), status === 409 ? GRACE_MS : RETRY_MS);
    else this.update();
    this.#arrived(slot);
  }
}
