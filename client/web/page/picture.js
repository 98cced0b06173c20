// Pictures as the server sends them, and what is drawn on any canvas that shows one.

import { brief, clamp, colour } from "./dom.js";

export function parsePicture(buffer) {
  const bytes = new Uint8Array(buffer);
  const start = bytes.indexOf(10) + 1;
  const picture = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
  return { ...picture, pixels: new Uint16Array(buffer, start), perLevel: (picture.high - picture.low) / 65535 };
}

export const valueAt = (picture, column, row) => picture.low + picture.perLevel * picture.pixels[row * picture.width + column];

// A canvas with the picture in greys. `shades` are the values shown as black and as white.
export function bitmapOf(picture, [black, white]) {
  if (picture.painted?.black === black && picture.painted.white === white) return picture.painted.bitmap;
  const image = new ImageData(picture.width, picture.height);
  const [greys, { pixels }] = [new Uint32Array(image.data.buffer), picture];
  const gain = (255 * picture.perLevel) / (white - black);
  const offset = (255 * (picture.low - black)) / (white - black) + 0.5;
  for (let i = 0; i < greys.length; i++) greys[i] = 0xff000000 | (0x010101 * (clamp(pixels[i] * gain + offset, 0, 255) | 0));
  const bitmap = picture.painted?.bitmap ?? document.createElement("canvas");
  [bitmap.width, bitmap.height] = [picture.width, picture.height];
  bitmap.getContext("2d").putImageData(image, 0, 0);
  picture.painted = { black, white, bitmap };
  return bitmap;
}

// Clears a canvas, and returns its context, in CSS pixels at the screen's own resolution.
export function prepare(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  const { fontSize, fontFamily } = getComputedStyle(canvas);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `${fontSize} ${fontFamily}`;
  return context;
}

// `length` is in metres, or else in pixels.
export function lengthText(length, isInMetres) {
  const [unit, name] = !isInMetres ? [1, "px"] : length >= 1e-3 ? [1e-3, "mm"] : [1e-6, "µm"];
  return `${brief(length / unit, 4)} ${name}`;
}

// `perPoint` is the length of a CSS pixel.
export function drawScaleBar(context, perPoint, isInMetres) {
  const most = (perPoint * context.canvas.clientWidth) / 6;
  const decade = 10 ** Math.floor(Math.log10(most));
  const length = decade * [5, 2, 1].find((factor) => factor * decade <= most * 1.001);
  if (!length) return;
  const bottom = context.canvas.clientHeight - 12;
  context.fillStyle = colour("--text");
  context.shadowColor = "#000";
  context.shadowBlur = 4;
  context.fillRect(12, bottom, length / perPoint, 3);
  context.fillText(lengthText(length, isInMetres), 12, bottom - 6);
}
