// Keeps the panel's microphone open for as long as it is wanted, and opens it again when it comes back.

import { Microphone } from "./microphone.js";
import { notify, sleep } from "./page.js";

const CHECK_MS = 500;
const RETRY_MS = 2000;

export class PanelMicrophone {
  // "off" while it is not wanted, then "starting", "on" or "failed".
  state = "off";
  #microphone = new Microphone();
  #socket = null;
  #opening = false;
  #refused = false;
  #retryAt = 0;

  constructor({ onchange, onlevel }) {
    this.onchange = onchange;
    this.#microphone.onlevel = onlevel;
    this.#microphone.onended = () => this.#check();
    setInterval(() => this.#check(), CHECK_MS);
    for (const gesture of ["pointerup", "keydown"]) addEventListener(gesture, () => (this.#refused = false));
  }

  // Null releases the microphone.
  sendTo(socket) {
    this.#socket = socket;
    if (socket) return this.#check();
    this.#microphone.close();
    notify("microphone");
    this.#set("off");
  }

  #check() {
    if (!this.#socket) return;
    this.#microphone.socket = this.#socket;
    if (this.#microphone.running) this.#set("on");
    else this.#set(this.state === "off" || (this.state === "starting" && this.#opening) ? "starting" : "failed");
    if (!this.#microphone.stream && !this.#opening && performance.now() >= this.#retryAt) this.#open();
  }

  async #open() {
    this.#opening = true;
    try {
      // After a refusal it waits for a touch or a changed setting: a browser blocks a page that keeps asking.
      if (this.#refused && (await navigator.permissions.query({ name: "microphone" }).catch(() => ({}))).state !== "granted") return;
      if (this.#socket) await this.#microphone.open();
      notify("microphone");
      // A new audio context takes a moment to run.
      await Promise.race([this.#microphone.context?.resume(), sleep(RETRY_MS)]);
    } catch (error) {
      this.#refused = error.cause?.name === "NotAllowedError";
      this.#retryAt = performance.now() + RETRY_MS;
      if (this.#socket) notify("microphone", error.message);
    } finally {
      this.#opening = false;
    }
    this.#check();
  }

  #set(state) {
    if (state === this.state) return;
    this.state = state;
    this.onchange();
  }
}
