// Where a workbench's picture lies.
//
// A *place* is [right, down] in unbinned pixels, from the middle of the whole slice. So pictures with another bin or
// region lie over each other as they should. A picture's two `axes` say what each of its pixels counts as.

const startsOf = (roi = "all") => (roi === "all" ? [0, 0] : roi.split(",").map((side) => parseInt(side) || 0));

// Gives the picture its width, height, axes and corner; the `sides` of a voxel and the `pitches` of its own pixels; and
// the `metres` of a place's unit.
export function placed(picture, view, isVolume) {
  const { shape, full_shape, step, settings = {} } = picture;
  const [top, left] = startsOf(settings.roi);
  const level = { name: picture.level_name, first: picture.top_level, pace: picture.level_step, side: 0 };
  const [x, y] = [{ name: "x", first: left, pace: 1, side: 2 }, { name: "y", first: top, pace: 1, side: 1 }];
  const axes = {
    xy: [x, y], xz: [x, level], yz: [y, level], volume: [x, y],
    projection: [{ ...x, name: "column" }, { ...y, name: "row" }],
    sinogram: [{ ...x, name: "column" }, { ...y, name: "frame" }],
  }[view];
  const voxel = isVolume ? 1 : parseFloat(settings.voxel_size) / parseFloat(settings.pixel_size) || settings.bin || 1;
  // A sinogram's frames have no size, and there may be far more of them than of its columns.
  const sides = [voxel, view === "sinogram" ? (0.8 * full_shape[2]) / full_shape[1] : voxel];
  const corner = axes.map((axis, i) =>
    sides[i] * (!isVolume && settings.size && axis !== level ? axis.first - settings.size / 2 : -full_shape[axis.side] / 2));
  const [width, height] = axes.map(({ side }) => shape[side]);
  const metres = view === "projection" ? picture.pixel_size_m : picture.voxel_size_m / voxel;
  return Object.assign(picture, { view, width, height, axes, corner, sides, pitches: sides.map((side) => side * step), metres });
}

// The pixel that holds a place, which may be outside the picture.
export const pixelAt = ({ corner, pitches }, place) => place.map((at, i) => Math.floor((at - corner[i]) / pitches[i]));
export const holds = ({ width, height }, [column, row]) => column >= 0 && column < width && row >= 0 && row < height;

// The voxel at a place, along one of the picture's axes, as near as the picture has it.
export function countAt(picture, i, at) {
  const { first, pace, side } = picture.axes[i];
  return first + pace * Math.min(Math.max(Math.floor((at - picture.corner[i]) / picture.sides[i]), 0), picture.full_shape[side] - 1);
}

// The middle of that voxel.
export function placeOf(picture, i, count) {
  const { first, pace } = picture.axes[i];
  return picture.corner[i] + picture.sides[i] * ((Math.floor(count / Math.abs(pace)) * Math.abs(pace) - first) / pace + 0.5);
}
