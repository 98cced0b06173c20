// What a line or a region says of a picture. A mark is a tool's name, and the places `from` and `to`.

import { brief, colour } from "./dom.js";
import { lengthText, prepare, valueAt } from "./picture.js";
import { countAt, holds, pixelAt } from "./placing.js";

const MOST_POINTS = 4096;

const span = (units, from, to) => Math.hypot(...units.map((unit, i) => (to[i] - from[i]) / unit));

export function lengthOf(picture, { from, to }) {
  const voxels = `${brief(span(picture.sides, from, to), 4)} ${picture.settings ? "voxels" : "pixels"}`;
  return picture.metres ? `${lengthText(span([1, 1], from, to) * picture.metres, true)}, ${voxels}` : voxels;
}

// [first, end] along each axis.
export function regionOf(picture, { from, to }) {
  return [0, 1].map((i) => [from[i], to[i]].map((at) => countAt(picture, i, at)).sort((a, b) => a - b))
    .map(([first, last], i) => [first, last + Math.abs(picture.axes[i].pace)]);
}

export function describeRegion(picture, mark) {
  const [a, b] = [pixelAt(picture, mark.from), pixelAt(picture, mark.to)];
  const [columns, rows] = [picture.width, picture.height].map((size, i) => [Math.max(0, Math.min(a[i], b[i])), Math.min(size - 1, Math.max(a[i], b[i]))]);
  let [count, sum, squares] = [0, 0, 0];
  for (let row = rows[0]; row <= rows[1]; row++)
    for (let column = columns[0]; column <= columns[1]; column++, count++) {
      const value = valueAt(picture, column, row);
      sum += value;
      squares += value * value;
    }
  const sides = regionOf(picture, mark).map((ends, i) => `${picture.axes[i].name} ${ends.join(":")}`).join(", ");
  const spread = Math.sqrt(Math.max(0, squares / count - (sum / count) ** 2));
  return count ? `${sides} · mean ${brief(sum / count, 4)} · standard deviation ${brief(spread)}` : "The region is outside the picture";
}

// NaN where the line is outside the picture.
function profileOf(picture, { from, to }) {
  const count = Math.min(MOST_POINTS, Math.ceil(span(picture.pitches, from, to)) + 2);
  return Array.from({ length: count }, (_, k) => {
    const pixel = pixelAt(picture, from.map((at, i) => at + ((to[i] - at) * k) / (count - 1)));
    return holds(picture, pixel) ? valueAt(picture, ...pixel) : NaN;
  });
}

// `curves` are [picture, the name of its colour].
export function drawProfiles(canvas, curves, mark) {
  const context = prepare(canvas);
  const profiles = curves.map(([picture]) => profileOf(picture, mark));
  const values = profiles.flat().filter(Number.isFinite);
  if (!values.length) return;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [left, width, height] = [88, canvas.clientWidth - 96, canvas.clientHeight - 16];
  const down = (value) => 8 + height * ((high - value) / (high - low || 1));
  context.textAlign = "right";
  context.textBaseline = "middle";
  for (const value of [low, (low + high) / 2, high]) {
    context.fillStyle = colour("--line");
    context.fillRect(left, down(value), width, 1);
    context.fillStyle = colour("--faint");
    context.fillText(brief(value), left - 6, down(value));
  }
  profiles.forEach((profile, k) => {
    context.strokeStyle = colour(curves[k][1]);
    context.beginPath();
    profile.forEach((value, i) => context.lineTo(left + (width * i) / (profile.length - 1), down(value)));
    context.stroke();
  });
}
