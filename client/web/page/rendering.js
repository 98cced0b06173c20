// A binned volume in WebGL: rays are cast through a 3-D texture. Drag or use the arrow keys to turn it.

import { clamp, make } from "./dom.js";
import { autoShades, sample } from "./contrast.js";

const VERTICES = `#version 300 es
out vec2 place;
void main() {
  place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;
  gl_Position = vec4(place, 0, 1);
}`;

// Its axes are the volume's columns, rows and slices. The longest side is 1.
const FRAGMENTS = `#version 300 es
precision highp float;
uniform highp sampler3D voxels;
uniform vec3 sides, right, down;
uniform vec2 reach;
uniform float pace, threshold, cut;
uniform int mode;
in vec2 place;
out vec4 colour;

float valueAt(vec3 at) { return texture(voxels, at / sides + 0.5).r; }

void main() {
  vec3 ahead = cross(right, down), start = reach.x * place.x * right - reach.y * place.y * down;
  vec3 a = (-0.5 * sides - start) / ahead, b = (0.5 * sides - start) / ahead;
  vec3 nearest = min(a, b), furthest = max(a, b);
  float first = max(max(nearest.x, nearest.y), max(nearest.z, (cut - 0.5) * dot(abs(ahead), sides)));
  float last = min(min(furthest.x, furthest.y), furthest.z);
  vec4 sum = vec4(0);
  float peak = 0.0;
  for (float depth = first + 0.5 * pace; depth < last && sum.a < 0.98; depth += pace) {
    vec3 at = start + depth * ahead;
    float value = valueAt(at);
    peak = max(peak, value);
    if (mode == 2 || value <= threshold) continue;
    vec2 near = vec2(2.0 * pace, 0);
    vec3 slope = vec3(valueAt(at + near.xyy) - valueAt(at - near.xyy), valueAt(at + near.yxy) - valueAt(at - near.yxy),
                      valueAt(at + near.yyx) - valueAt(at - near.yyx));
    float facing = abs(dot(slope, normalize(ahead + 0.5 * right + 0.5 * down))) / (length(slope) + 1e-4);
    bool isCutFace = depth < first + pace;
    float opacity = mode == 0 ? clamp((value - threshold) * 25.0, 0.0, 1.0) : 10.0 * pace * (value - threshold + 4.0 * length(slope));
    vec3 tint = mix(vec3(0.62, 0.7, 0.82), vec3(1.0, 0.93, 0.8), value);
    sum += (1.0 - sum.a) * min(opacity, 1.0) * vec4(isCutFace ? vec3(value) : tint * (0.25 + 0.75 * facing), 1);
  }
  colour = vec4(mode == 2 ? vec3((peak - threshold) / (1.0 - threshold)) : sum.rgb, 1);
}`;

const MOST_PIXELS = 1000; // on the canvas's longer side

export class Rendering {
  #gl;
  #program;
  #picture;
  #drawn;
  #turn = 0.6;
  #tilt = 0.5;
  #zoom = 1;

  // It fills `holder` with its canvas and controls.
  constructor(holder, changed) {
    const slider = (value) => make("input", { type: "range", min: 0, max: 0.99, step: 0.01, value, oninput: changed });
    this.mode = make("select", { "aria-label": "Kind of rendering", onchange: changed },
      ...["Surface", "Translucent", "Brightest"].map((name) => new Option(name)));
    [this.threshold, this.cut] = [slider(0.3), slider(0)];
    this.canvas = make("canvas", { tabIndex: 0, "aria-label": "3-D view: arrow keys turn it, + and - zoom" });
    this.notice = make("p");
    holder.append(this.canvas, this.notice, make("div", { className: "controls" },
      this.mode, make("label", {}, "Threshold", this.threshold), make("label", {}, "Cut", this.cut)));

    const move = (right, down, closer = 0) => {
      this.#turn -= right;
      this.#tilt = clamp(this.#tilt + down, -1.57, 1.57);
      this.#zoom = clamp(this.#zoom * 2 ** closer, 0.5, 8);
      changed();
    };
    this.canvas.onpointerdown = ({ pointerId }) => this.canvas.setPointerCapture(pointerId);
    this.canvas.onpointermove = (event) => event.buttons && move(event.movementX / 150, event.movementY / 150);
    this.canvas.addEventListener("wheel", (event) => (event.preventDefault(), move(0, 0, -event.deltaY / 600)), { passive: false });
    this.canvas.onkeydown = (event) => {
      const steps = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1], "+": [0, 0, 0.25], "=": [0, 0, 0.25], "-": [0, 0, -0.25] }[event.key];
      if (!steps || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      move(...steps);
    };
    new ResizeObserver(changed).observe(this.canvas);
  }

  #begin() {
    const gl = (this.#gl = this.canvas.getContext("webgl2", { preserveDrawingBuffer: true, antialias: false }));
    if (!gl) return;
    this.#program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTICES], [gl.FRAGMENT_SHADER, FRAGMENTS]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.#program, shader);
    }
    gl.linkProgram(this.#program);
    gl.useProgram(this.#program);
    gl.bindTexture(gl.TEXTURE_3D, gl.createTexture());
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
    for (const name of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_3D, name, gl.LINEAR);
    for (const name of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T, gl.TEXTURE_WRAP_R]) gl.texParameteri(gl.TEXTURE_3D, name, gl.CLAMP_TO_EDGE);
  }

  #load(picture) {
    const [gl, { pixels, low, perLevel }, [black, white]] = [this.#gl, picture, autoShades(sample([picture]))];
    const greys = new Uint8ClampedArray(pixels.length);
    for (let i = 0; i < greys.length; i++) greys[i] = (255 * (low + perLevel * pixels[i] - black)) / (white - black);
    gl.texImage3D(gl.TEXTURE_3D, 0, gl.R8, ...picture.shape.toReversed(), 0, gl.RED, gl.UNSIGNED_BYTE, new Uint8Array(greys.buffer));
  }

  // `notice` is shown in place of a picture, which may be null.
  draw(picture, notice) {
    if (this.#gl === undefined) this.#begin();
    const [gl, { canvas }] = [this.#gl, this];
    this.notice.textContent = !gl ? "This browser has no WebGL 2, which the 3-D view needs." : picture ? "" : notice;
    canvas.style.opacity = picture ? "" : 0;
    const size = [canvas.clientWidth, canvas.clientHeight];
    const key = [size, this.#turn, this.#tilt, this.#zoom, this.mode.value, this.threshold.value, this.cut.value].join();
    if (!gl || !picture || (picture === this.#picture && key === this.#drawn)) return;
    if (picture !== this.#picture) this.#load(picture);
    [this.#picture, this.#drawn] = [picture, key];
    [canvas.width, canvas.height] = size.map((side) => side * Math.min(devicePixelRatio, MOST_PIXELS / Math.max(...size)));
    gl.viewport(0, 0, canvas.width, canvas.height);
    const at = (name) => gl.getUniformLocation(this.#program, name);
    const longest = Math.max(...picture.shape);
    const sides = picture.shape.toReversed().map((side) => side / longest);
    const [sin, cos, lean] = [Math.sin(this.#turn), Math.cos(this.#turn), Math.sin(this.#tilt)];
    // Slice 0 is at the top. Seen from above, the volume lies as a slice's picture does.
    gl.uniform3fv(at("right"), [cos, -sin, 0]);
    gl.uniform3fv(at("down"), [sin * lean, cos * lean, Math.cos(this.#tilt)]);
    gl.uniform3fv(at("sides"), sides);
    gl.uniform2fv(at("reach"), size.map((side) => (0.4 * Math.hypot(...sides) * side) / Math.min(...size) / this.#zoom));
    gl.uniform1f(at("pace"), 0.7 / Math.max(longest, 128));
    gl.uniform1f(at("threshold"), this.threshold.value);
    gl.uniform1f(at("cut"), this.cut.value);
    gl.uniform1i(at("mode"), this.mode.selectedIndex);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}
