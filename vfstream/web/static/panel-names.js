// The panel's buttons for names, and their search field.

import { NameIndex } from "./names.js";
import { $, element, setText } from "./page.js";

const MAX_BUTTONS = 12;

export class NameButtons {
  #index = new NameIndex([]);
  #words = {};

  constructor(onchoose) {
    this.onchoose = onchoose;
    $("#find").oninput = () => this.#draw();
  }

  set(names, words) {
    [this.#index, this.#words] = [new NameIndex(names), words];
    $("#by-name").hidden = !names.length;
    $("#find").hidden = names.length <= MAX_BUTTONS;
    $("#find").placeholder = $("#find").ariaLabel = words.find;
    if ($("#find").hidden) $("#find").value = "";
    this.#draw();
  }

  clear() {
    if (!$("#find").value) return;
    $("#find").value = "";
    $("#find").blur();
    this.#draw();
  }

  #draw() {
    const found = this.#index.find($("#find").value);
    const button = (name) => Object.assign(element("button", "", element("bdi", "", name)), { onclick: () => this.onchoose(name) });
    $("#names").replaceChildren(...found.slice(0, MAX_BUTTONS).map(button));
    setText($("#found"), found.length > MAX_BUTTONS ? this.#words.more_names : found.length ? "" : this.#words.no_names);
  }
}
