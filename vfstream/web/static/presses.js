// Drops each press of a button or link that cannot have been meant for it: one that repeats the last press, one on a
// button that is still at work, and one on a place where another button has just been.

const CONTROLS = "button, a";
// The usual limit of a double click, and longer than a person needs to see that the page has changed.
const SETTLE_MS = 500;
// How far apart the two taps of a double tap can land.
const NEAR_PIXELS = 16;

const recent = (time) => performance.now() - time < SETTLE_MS;

// It stays the same when a row is drawn again.
const identity = (control) => control.ariaLabel ?? control.href ?? control.textContent;

const measure = () => [...document.querySelectorAll(CONTROLS)].map((control) => ({ name: identity(control), dialog: control.closest("dialog"), box: control.getBoundingClientRect() }));

let places = [];
let earlier = [];
let last;

new MutationObserver(() => {
  earlier = [...earlier.filter(({ until }) => recent(until)), { places, until: performance.now() }];
  places = measure();
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden", "open"] });
for (const type of ["scroll", "resize"]) addEventListener(type, () => (places = measure()), true);

// A click from the keyboard has a `detail` of 0, and no place.
function repeats(control, { detail, x, y }) {
  // A keypad's keys are meant to be pressed in quick succession.
  if (control?.closest("[data-keypad]")?.contains(last?.control ?? null)) return false;
  if (control && detail > 1) return true;
  return last && recent(last.time) && (control === last.control || (detail && Math.hypot(x - last.x, y - last.y) < NEAR_PIXELS));
}

function displaced(control, { detail, x, y }) {
  if (!control || !detail) return false;
  const [own, layer] = [identity(control), control.closest("dialog")];
  const otherHere = ({ name, dialog, box }) => name !== own && dialog === layer && box.left <= x && x < box.right && box.top <= y && y < box.bottom;
  // One that is still here has been scrolled out of its list's sight.
  const gone = ({ name }) => !places.some((place) => place.name === name && otherHere(place));
  return earlier.some(({ places, until }) => recent(until) && places.filter(otherHere).some(gone));
}

function guard(event) {
  const control = event.target.closest(CONTROLS);
  if (control?.ariaDisabled || repeats(control, event) || displaced(control, event)) {
    event.preventDefault();
    event.stopPropagation();
  } else if (control) {
    const press = (last = { control, x: event.x, y: event.y, time: performance.now(), current: true });
    setTimeout(() => (press.current = false));
  }
}

addEventListener("click", guard, true);
addEventListener("input", () => (last = null), true);
addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault(), true);

// The button whose press is being handled takes no other until `action` has ended.
// `ariaDisabled`, unlike `disabled`, leaves the focus on it.
export async function whileBusy(action) {
  const press = last;
  if (!press?.current) return action();
  press.control.ariaDisabled = "true";
  try {
    return await action();
  } finally {
    press.control.ariaDisabled = null;
    press.time = performance.now();
  }
}
