// What the console's pages share: the session, and how they load, change and download.

import { $, element, notify, setText, sleep } from "./page.js";
import { whileBusy } from "./presses.js";
import { Session, storedToken } from "./session.js";
import { doneWords } from "./words.js";

// The command line and other nodes change the store too, and only polling shows that.
const POLL_MS = 3000;

export const session = new Session("console");
export const link = (href, className, ...children) => Object.assign(element("a", className, ...children), { href });
export const withQuery = (route, query) => `${route}?${new URLSearchParams(query)}`;

export const site = await session.start();
$("#to-panel").hidden = !storedToken("panel");
// The daemon refuses a viewer's changes. The page only hides what is marked `edit`.
document.body.dataset.role = site.user.role;
setText($("#user"), site.user.role === "viewer" ? `${site.user.name} (viewer)` : site.user.name);

// The address holds the values of these fields, so that a reload or a bookmark keeps them.
export function keepInAddress(...fields) {
  const given = new URLSearchParams(location.search);
  const keep = () => history.replaceState(null, "", `?${new URLSearchParams(fields.filter((field) => field.value !== (field.defaultValue ?? "")).map(({ name, value }) => [name, value]))}`);
  for (const field of fields) if (given.has(field.name)) field.value = given.get(field.name);
  for (const type of ["input", "change"]) addEventListener(type, ({ target }) => fields.includes(target) && keep());
}

const reloads = [];

// Returns a function that runs `load`, one run at a time however often it is called.
// `clear` takes away what a failed load would leave under a filter that it does not match.
export function loader(load, { poll = false, clear } = {}) {
  const cause = Symbol();
  let running;
  let stale;
  async function run() {
    while (stale) {
      stale = false;
      await load().then(() => notify(cause), (error) => (clear?.(), notify(cause, error.message)));
      if (stale && poll) await sleep(250);
    }
    running = null;
  }
  function reload() {
    stale = true;
    return (running ??= run());
  }
  if (poll) setInterval(() => document.hidden || running || reload(), POLL_MS);
  reloads.push(reload);
  return reload;
}

// Throws the daemon's error, if it refuses. Otherwise the page says what was done, with the daemon's notes, and loads its data again.
export async function change(route, body, { reload = true } = {}) {
  const answer = await session.request(route, body);
  notify("action");
  setText($("#notes"), [doneWords(route, body), ...(answer.notes ?? answer)].filter(Boolean).join("\n"));
  if (reload) await Promise.all(reloads.map((run) => run()));
  return answer;
}

// For a button outside a dialog. Its error stays on the page until the next action.
export async function act(action) {
  notify("action");
  try {
    await whileBusy(action);
  } catch (error) {
    notify("action", error.message);
  }
}

export async function download(route, filename) {
  setText($("#notes"), `Preparing ${filename}…`);
  try {
    const response = await session.fetch(route);
    const url = URL.createObjectURL(await response.blob().catch(() => Promise.reject(new Error("The download broke off, so nothing was saved."))));
    Object.assign(link(url), { download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60000);
  } finally {
    setText($("#notes"));
  }
}

// Notes outlast a move to another page.
export function goTo(href) {
  sessionStorage.setItem("notes", $("#notes").textContent);
  location.assign(href);
}

setText($("#notes"), sessionStorage.getItem("notes") ?? "");
sessionStorage.removeItem("notes");
