// The panel's PIN pad, for fingers and for a keyboard. The digits of a PIN are in no element of the page.

import { $, element } from "./page.js";

export class Keypad {
  #typed = "";
  #length = null;
  #code = false;

  constructor(onenter) {
    this.onenter = onenter;
    const key = (label, action, id = "") => Object.assign(element("button", "", label), { onclick: action, id });
    const digit = (label) => key(label, () => this.#set(this.#typed + label));
    $("#keys").append(...[..."123456789"].map(digit), key("←", () => this.#set(this.#typed.slice(0, -1)), "erase"), digit("0"), key("", () => this.#enter(), "enter"));
    Object.assign($("#enter"), { className: "primary", dir: "auto" });
    // A key that kept the focus would show the next person a digit of the PIN.
    $("#keys").onmousedown = (event) => event.preventDefault();
    addEventListener("keydown", (event) => this.#key(event));
  }

  // `length` is the least and the most digits of a PIN, or null where no PIN can work. A `code` is too long to type unseen.
  set(length, words, { code }) {
    if (code !== this.#code) this.#typed = "";
    [this.#length, this.#code] = [length, code];
    $("#typed").className = code ? "code" : "";
    $("#by-pin").hidden = !length;
    $("#by-pin").ariaLabel = $("#typed").dataset.empty = code ? words.code : words.pin;
    $("#erase").ariaLabel = words.erase;
    $("#enter").textContent = words.enter;
    this.#set(this.#typed);
  }

  clear() {
    if ($("#keys").contains(document.activeElement)) $("#title").focus();
    this.#set("");
  }

  #set(typed) {
    const [least, most] = this.#length ?? [1, 0];
    this.#typed = typed.slice(0, most);
    $("#typed").textContent = this.#code ? this.#typed.replace(/\d{4}(?=\d)/g, "$& ") : "•".repeat(this.#typed.length);
    $("#enter").disabled = this.#typed.length < least;
  }

  #enter() {
    const pin = this.#typed;
    this.clear();
    this.onenter(pin);
  }

  #key(event) {
    if (!$("#keys").offsetParent || event.target.matches("input")) return;
    if (/^[0-9]$/.test(event.key)) {
      this.#set(this.#typed + event.key);
      $("#title").focus();
    } else if (event.key === "Backspace") this.#set(this.#typed.slice(0, -1));
    else if (event.key === "Enter" && !event.target.matches("button, a") && !$("#enter").disabled) this.#enter();
  }
}
