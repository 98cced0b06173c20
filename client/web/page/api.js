// The routes that need the token.

import { parsePicture } from "./picture.js";

export const token = new URLSearchParams(location.search).get("token");
// It outlasts a reload, so that the new page can cancel what the old one asked for.
const channel = (sessionStorage.channel ??= String(crypto.getRandomValues(new Uint32Array(1))[0]));

// It has the response's `status`, which is 0 if there was none.
export class Refusal extends Error {
  constructor(message, status) {
    super(message.trim());
    this.status = status;
  }
}

async function post(name, body, read, options) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${encodeURIComponent(token)}` };
  try {
    const response = await fetch(`api/workbench/${name}`, { method: "POST", headers, body: JSON.stringify(body), ...options });
    if (!response.ok) throw new Refusal(await response.text(), response.status);
    return await read(response);
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal("tomoctl web does not answer. Trying again…", 0);
  }
}

export const ask = (name, body = {}) => post(name, body, (response) => response.json());
// It cancels this tab's earlier request for a picture.
export const askForPicture = (wish, signal) =>
  post("picture", { ...wish, channel }, async (response) => parsePicture(await response.arrayBuffer()), { signal });
export const cancelPicture = () => post("cancel_picture", { channel }, () => {}, { keepalive: true }).catch(() => {});
if (token) addEventListener("pagehide", cancelPicture);
