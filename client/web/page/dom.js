// Small things that every part of the pages uses. Text is only ever set as text.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const brief = (value, digits = 3) => String(Number(value.toPrecision(digits)));
export const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);
export const lastName = (path) => path.replace(/\/$/, "").split("/").pop();
export const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;

// Properties whose names have a hyphen become attributes. Children that are false or null are left out.
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties))
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  element.append(...children.filter(Boolean));
  return element;
}

// Fills it again only if `facts` have changed, so that the focus and a click survive.
export function refill(element, facts, children) {
  const key = JSON.stringify(facts);
  if (element.filledFor !== key) element.replaceChildren(...children().filter(Boolean));
  element.filledFor = key;
}

// A live region is read out again whenever its text is set.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${brief(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Returns a function that has `draw` called once before the next frame.
export function onNextFrame(draw) {
  let isRequested = false;
  return () => {
    if (isRequested) return;
    isRequested = true;
    requestAnimationFrame(() => {
      isRequested = false;
      draw();
    });
  };
}
