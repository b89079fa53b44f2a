// What the pages share. Text reaches the page as text nodes only, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// A screen reader announces each change of a live region, so the same text is not set twice.
export function setText(node, text = "") {
  if (node.textContent !== text) node.textContent = text;
}

const notices = new Map();

// Each cause has a notice of its own, which only a change in that cause replaces or clears.
export function notify(cause, message = "") {
  if ((notices.get(cause) ?? "") === message) return;
  notices.set(cause, message);
  const shown = new Set([...notices.values()].filter(Boolean));
  $("#notices").replaceChildren(...[...shown].map((text) => element("p", "notice", text)));
}

export function showDigits(digits = "") {
  $("#digits").replaceChildren(...[...digits].map((digit) => element("span", "", digit)));
}

export function fill(meter, fraction) {
  const percent = Math.round(100 * Math.min(1, Math.max(0, fraction)));
  meter.setAttribute("aria-valuenow", percent);
  meter.firstElementChild.style.width = `${percent}%`;
}

const QUIETEST_DB = -60;

export function showLevel(meter, decibels) {
  fill(meter, 1 - (decibels ?? QUIETEST_DB) / QUIETEST_DB);
}
