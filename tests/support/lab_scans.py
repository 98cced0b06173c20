"""Folders as laboratory scanners leave them, from rays traced through balls in the scanner's own frame.

X is to the right as seen from the source, Y along the beam and Z up, in millimetres. Images are as seen
from the detector.
"""

import numpy as np
import tifffile

ROWS, COLUMNS, VIEWS = 36, 48, 72
SOURCE_AXIS, SOURCE_DETECTOR, PIXEL = 12.0, 48.0, 0.4
VOXEL = PIXEL * SOURCE_AXIS / SOURCE_DETECTOR
# Middle, radius and attenuation per millimetre.
BALLS = [((1.1, 0.3, 0.0), 0.6, 0.5), ((-0.4, 1.0, 0.8), 0.5, 0.8), ((-0.6, -0.9, -0.7), 0.45, 0.3)]
# Far from the middle row, where a roll shows. The cone is a tenth as wide for them.
TALL_ROWS, TALL_BALLS = 140, [((0.6, 0.3, 6.0), 0.5, 0.5), ((-0.4, 0.9, -6.0), 0.5, 0.8)]


def about_z(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])


def images(
    turns_deg, white, axis_x=0.0, roll_deg=0.0, height=PIXEL, center_row=None, shift=0.0, tall=False, **motion
):
    """The object turns anticlockwise, seen from above. A roll leans the top of its axis towards +X, and then
    `tilt_deg` towards +Y. `travel` is how far the object moves from the first image to the last."""
    c, s = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    lean = np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]])
    c, s = np.cos(np.radians(motion.get("tilt_deg", 0))), np.sin(np.radians(motion.get("tilt_deg", 0)))
    lean = np.array([[1, 0, 0], [0, c, s], [0, -s, c]]) @ lean
    rows, columns = np.mgrid[: TALL_ROWS if tall else ROWS, :COLUMNS]
    center_row = rows.mean() if center_row is None else center_row
    far = 10 if tall else 1
    x, z = ((COLUMNS - 1) / 2 + shift - columns) * PIXEL, (center_row - rows) * height
    rays = np.stack([x, np.full(x.shape, far * SOURCE_DETECTOR), z], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    for turn, share in zip(turns_deg, np.linspace(-0.5, 0.5, len(turns_deg)), strict=True):
        attenuation = 0
        for middle, radius, density in TALL_BALLS if tall else BALLS:
            place = lean @ about_z(turn) @ middle + (axis_x, far * SOURCE_AXIS, 0)
            place += share * np.array(motion.get("travel", 0))
            miss_squared = place @ place - (rays @ place) ** 2
            attenuation += 2 * density * np.sqrt(np.maximum(0, radius**2 - miss_squared))
        yield np.round(white * np.exp(-attenuation)).astype(np.uint16)


def write_ini(path, sections, encoding="latin-1"):
    lines = []
    for name, keys in sections.items():
        lines += [f"[{name}]", *(f"{key}={value}" for key, value in keys.items() if value is not None)]
    path.write_bytes("".join(line + "\r\n" for line in lines).encode(encoding))
    return path


def nikon_file(path, keys=(), angle_file=False, section="XTekCT", **options):
    usual = {
        "Name": "part 1",
        "InputSeparator": "_",
        "InputFolderName": "",
        "SrcToObject": SOURCE_AXIS,
        "SrcToDetector": SOURCE_DETECTOR,
        "DetectorPixelsX": COLUMNS,
        "DetectorPixelsY": ROWS,
        "DetectorPixelSizeX": PIXEL,
        "DetectorPixelSizeY": PIXEL,
        "DetectorOffsetX": 0.0,
        "DetectorOffsetY": 0.0,
        "Units": "mm",
        "Projections": VIEWS,
        "InitialAngle": 40.0,
        "AngularStep": 360 / VIEWS,
        "WhiteLevel": 60000.0,
    }
    sections = {section: usual | dict(keys), "Xrays": {"XrayµA": 32}, "CTPro": {"AngleFile_Use": angle_file}}
    return write_ini(path, sections, **options)


def nikon(folder, keys=(), degrees=None, angle_file=False, **geometry):
    """Nikon's angle runs clockwise from 180. One more image than Projections closes the turn."""
    folder.mkdir(parents=True)
    degrees = 40 + np.arange(VIEWS + 1) * 360 / VIEWS if degrees is None else degrees
    for index, image in enumerate(images(180 - degrees, 60000, **geometry), 1):
        tifffile.imwrite(folder / f"part 1_{index:04}.tif", image)
    tifffile.imwrite(folder / "part 1_preview.tif", np.zeros((4, 4), np.uint8))
    return nikon_file(folder / "part 1.xtekct", keys, angle_file)


def bruker_file(path, keys=(), ratio="1.0000", **options):
    usual = {
        "Data Directory": "D:\\Résultats",
        "Filename Prefix": "bone2",
        "Filename Index Length": 8,
        "Number Of Files": f"{VIEWS + 1:5}",
        "Number Of Rows": f"{ROWS:5}",
        "Number Of Columns": f"{COLUMNS:5}",
        "Camera binning": "4x4",
        "Image Rotation": "0.00000",
        "Optical Axis (line)": "   19",
        "Object to Source (mm)": SOURCE_AXIS,
        "Camera to Source (mm)": SOURCE_DETECTOR,
        "Image Pixel Size (um)": f"{1000 * VOXEL:.6f}",
        "Depth (bits)": 16,
        "Reference Intensity": 57000,
        "Rotation Step (deg)": f"{360 / VIEWS:.3f}",
        "Flat Field Correction": "ON",
        "Rotation Direction": "CC",
        "Scanning Trajectory": "ROUND",
        "Number of connected scans": 1,
    }
    sections = {
        "System": {"Scanner": "SkyScan1272", "Camera Pixel Size (um)": 97.0, "Camera X/Y Ratio": ratio},
        "Acquisition": usual | dict(keys),
        "File name convention": {"Filename Prefix": "bone2_rec"},
    }
    return write_ini(path, sections, **options)


def bruker(folder, keys=(), sense=1, files=VIEWS + 1, white=57000, **geometry):
    """With the previews, slices and logs that NRecon leaves among the projections."""
    folder.mkdir(parents=True)
    turns = sense * np.arange(files) * 360 / VIEWS
    for index, image in enumerate(images(turns, white, center_row=ROWS - 1 - 19, **geometry)):
        tifffile.imwrite(folder / f"bone2{index:08}.tif", image)
    for name in "bone2_arc.tif", "bone2_spr.tif", "bone2_rec00000001.tif", "bone2000000001.tif":
        tifffile.imwrite(folder / name, np.zeros((4, 4), np.uint8))
    bruker_file(folder / "bone2_rec.log", keys)
    bruker_file(folder / "bone2_rectmp.log", keys)
    (folder / "copy.log").write_text("3 files copied\n", "utf-16")
    return bruker_file(folder / "bone2.log", keys)


def measure(volume, middle, radius):
    """The centroid of a ball, in voxels from where it should be, and the mean of its core."""
    z, y, x = np.indices(volume.shape) - (np.array(volume.shape)[:, None, None, None] - 1) / 2
    away = np.stack([x - middle[0], -y - middle[1], z - middle[2]])
    distance = np.linalg.norm(away, axis=0)
    around = volume * (distance < radius + 2)
    return np.linalg.norm((away * around).sum(axis=(1, 2, 3)) / around.sum()), volume[
        distance < radius - 2
    ].mean()


def check_balls(volume, to_volume, balls=BALLS):
    """`to_volume` takes a place in the object to the volume's x, y and z. Densities are per millimetre."""
    for middle, radius, density in balls:
        miss, found = measure(volume, to_volume @ middle / VOXEL, radius / VOXEL)
        assert miss < 0.1
        assert abs(found / density - 1) < 0.02


def error_of(volume, to_volume, balls):
    """Relative to balls whose edges are a voxel wide."""
    z, y, x = VOXEL * (np.indices(volume.shape) - (np.array(volume.shape)[:, None, None, None] - 1) / 2)
    truth = 0
    for middle, radius, density in balls:
        distance = np.linalg.norm(np.stack([x, -y, z], axis=-1) - to_volume @ middle, axis=-1)
        truth += density * np.clip((radius - distance) / VOXEL + 0.5, 0, 1)
    return np.linalg.norm(volume - truth) / np.linalg.norm(truth)
