// Tokens, and the requests and sockets that carry them.

import { $, element, notify, sleep } from "./page.js";

// The console's token lasts as long as its tab. A tablet keeps the panel's through a restart.
const ROLES = { console: { storage: sessionStorage, route: "site" }, panel: { storage: localStorage, route: "panel" } };
const SUBPROTOCOL = "vfstream";
const TOKEN_ENDED = 1008;
const RETRY_MS = 1500;
const REQUEST_MS = 60000;

export const NO_ANSWER = "The daemon does not answer.";
export const storedToken = (role) => ROLES[role].storage.getItem(role) ?? "";

async function send(token, route, body) {
  if (!/^[!-~]*$/.test(token)) return new Response(null, { status: 401 });
  // The deadline is for the answer to begin: an export may then take as long as it needs.
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), REQUEST_MS);
  return fetch(`api/${route}`, {
    method: body ? "POST" : "GET",
    // Under Home Assistant's ingress there is no token.
    headers: { ...(token && { Authorization: `Bearer ${token}` }), "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: deadline.signal,
  })
    .catch(() => Promise.reject(new Error(NO_ANSWER)))
    .finally(() => clearTimeout(timer));
}

// Only a token that works takes the place of the stored one.
async function adopt(role, token) {
  const response = await send(token, ROLES[role].route);
  if (response.status === 401) return false;
  if (!response.ok) throw new Error(await response.text());
  ROLES[role].storage.setItem(role, token);
  return true;
}

// A link's fragment never reaches a server or its logs. It is dropped from the address bar here.
function takeFromLink() {
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  history.replaceState(null, "", location.pathname + location.search);
  return given;
}

export class Session {
  onsignout = () => {};
  #badLink = false;

  constructor(role) {
    this.role = role;
    addEventListener("hashchange", () => location.hash.includes("token=") && location.reload());
  }

  // Resolves with what the daemon says of the site or the panel. Without a valid token it asks for one.
  async start() {
    const link = takeFromLink();
    for (;;) {
      try {
        if (link.has("panel")) await adopt("panel", link.get("panel"));
        this.#badLink = link.has("token") && !(await adopt(this.role, link.get("token")));
        const answer = await this.request(ROLES[this.role].route);
        $("main").hidden = false;
        notify("connection");
        if (this.#badLink) {
          notify("link", "The token in the link is not valid. The one from before stays in use.");
          setTimeout(() => notify("link"), 10000);
        }
        return answer;
      } catch (error) {
        $("main").hidden = false;
        notify("connection", error.message);
        await sleep(RETRY_MS);
      }
    }
  }

  async fetch(route, body) {
    const response = await send(storedToken(this.role), route, body);
    if (response.status === 401) return this.#signIn();
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async request(route, body) {
    return (await this.fetch(route, body)).json();
  }

  // `handlers` has a function for each type of message, and may have `closed`.
  // The daemon sends something every second, so `silence` milliseconds without a message mean that it is gone.
  socket(route, handlers, { silence = 10000 } = {}) {
    // Browsers let a script set no header on a WebSocket but this one, and only to certain characters.
    const hex = [...storedToken(this.role)].map((character) => character.charCodeAt(0).toString(16)).join("");
    const url = new URL(`api/${route}`, location.href).href.replace(/^http/, "ws");
    const socket = new WebSocket(url, [SUBPROTOCOL, `token.${hex}`]);
    let watchdog;
    let heard = false;
    const watch = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(socket.abandon, silence);
    };
    socket.onclose = async ({ code }) => {
      clearTimeout(watchdog);
      socket.onclose = socket.onmessage = null;
      if (code === TOKEN_ENDED) return this.#signIn();
      // A socket cannot tell why it was refused, so a request finds out whether the token is still good.
      if (!heard) await this.request(ROLES[this.role].route).catch(() => {});
      handlers.closed?.();
    };
    // Closing a dead connection can take minutes, so the page does not wait for that.
    socket.abandon = () => {
      socket.close();
      socket.onclose?.({});
    };
    socket.onmessage = ({ data }) => {
      heard = true;
      watch();
      const message = JSON.parse(data);
      handlers[message.type]?.(message);
    };
    socket.tell = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
    watch();
    return socket;
  }

  async whenBack() {
    do await sleep(RETRY_MS);
    while (!(await this.request(ROLES[this.role].route).catch(() => null)));
  }

  // The page starts afresh once there is a good token, so whoever waits for this waits for ever.
  #signIn() {
    this.onsignout();
    $("main").hidden = true;
    $("dialog[open]")?.close();
    if (!$("#sign-in")) {
      this.#showForm();
      if (storedToken(this.role)) this.#retryStoredToken();
    }
    return new Promise(() => {});
  }

  #showForm() {
    const invalid = "That token is not valid here.";
    const ended = storedToken(this.role) && "The token that this page used has been revoked.";
    const notice = Object.assign(element("p", "notice", this.#badLink ? invalid : ended), { role: "alert" });
    const input = Object.assign(element("input"), { id: "token", type: "password", required: true, autocomplete: "current-password" });
    const form = element(
      "form",
      "card",
      element("h1", "", this.role === "panel" ? "Set up this panel" : "Sign in"),
      element("p", "quiet", `The token is in the ${this.role}'s token_file.`),
      notice,
      Object.assign(element("label", "", "Token"), { htmlFor: "token" }),
      input,
      element("div", "actions", element("button", "primary", "Continue")),
    );
    form.id = "sign-in";
    form.onsubmit = async (event) => {
      event.preventDefault();
      try {
        if (await adopt(this.role, input.value.trim())) location.reload();
        else notice.textContent = invalid;
      } catch (error) {
        notice.textContent = error.message;
      }
    };
    document.body.append(form);
    input.focus();
  }

  // A token that a mistake in the config has ended comes back with the next good reload.
  async #retryStoredToken() {
    do await sleep(2 * RETRY_MS);
    while (!(await adopt(this.role, storedToken(this.role)).catch(() => false)));
    location.reload();
  }
}
