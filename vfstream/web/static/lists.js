// The console's lists and tables, and what stands in their rows.

import { act, link, withQuery } from "./console.js";
import { $, element, setText } from "./page.js";
import { joined } from "./words.js";

const PAGE_ROWS = 50;

export const name = (text) => element("bdi", "", text);
export const personLink = (person) => link(withQuery("person", { name: person }), "", name(person));
export const badge = (text, tone = "") => element("span", `badge ${tone}`, text);
export const facts = (...texts) => element("p", "quiet", joined(texts));
const present = (className, parts) => element("div", className, ...parts.filter(Boolean));
export const row = (about, ...controls) => element("li", "", present("about", about), present("controls", controls));

// Whom an entry of the log is about. The name of somebody who is no longer enrolled has no page to lead to.
export const entryName = ({ label, speaker, person }) => label && (person && label === speaker ? personLink(label) : name(label));

// For a change. `subject` tells a screen reader which row's button this is.
export function button(label, subject, action, className = "") {
  const node = Object.assign(element("button", `small edit ${className}`, label), { type: "button", onclick: () => act(action) });
  node.ariaLabel = `${label}: ${subject}`;
  return node;
}

export function eventBadge(event) {
  const [word, tone] = { accept: ["Accepted", "good"], reject: ["Refused", "bad"], crash: ["Crash", "bad"] }[event] ?? [event.replaceAll("_", " ").replace(/\bpin\b/, "PIN")];
  return badge(word, tone);
}

// The headings go on the cells too, for a narrow screen, where each row is a block.
export function tableRow(table, cells) {
  const headings = table.tHead.rows[0].cells;
  const cell = (content, i) => {
    const node = element("td", headings[i].className, ...[content].flat().filter(Boolean));
    node.dataset.heading = headings[i].textContent;
    return node;
  };
  return element("tr", "", ...cells.map(cell));
}

// Redrawing must not take the keyboard's focus away.
export function drawRows(list, items, draw) {
  const signature = JSON.stringify(items);
  if (list.signature === signature) return;
  list.signature = signature;
  const identity = (node) => node.ariaLabel ?? node.href;
  const focused = list.contains(document.activeElement) && identity(document.activeElement);
  list.replaceChildren(...items.map(draw));
  list.classList.add("loaded");
  if (!focused) return;
  const heading = Object.assign($("h1, h2", list.closest("section")), { tabIndex: -1 });
  ([...list.querySelectorAll("button, a")].find((node) => identity(node) === focused) ?? heading).focus();
}

// Pages through a list that the browser holds whole.
export class Pager {
  #first = 0;

  constructor(root, onturn) {
    const turn = (label, step) => Object.assign(element("button", "small", label), { onclick: () => ((this.#first += step), onturn()) });
    Object.assign(this, { root, back: turn("Previous", -PAGE_ROWS), on: turn("Next", PAGE_ROWS), status: element("span", "quiet") });
    root.append(this.back, this.status, this.on);
    root.hidden = true;
  }

  reset() {
    this.#first = 0;
  }

  page(items) {
    const lastPage = Math.max(0, Math.ceil(items.length / PAGE_ROWS) - 1) * PAGE_ROWS;
    this.#first = Math.max(0, Math.min(this.#first, lastPage));
    const shown = items.slice(this.#first, this.#first + PAGE_ROWS);
    this.root.hidden = !lastPage;
    [this.back.disabled, this.on.disabled] = [!this.#first, this.#first === lastPage];
    setText(this.status, `${(this.#first + 1).toLocaleString()} to ${(this.#first + shown.length).toLocaleString()} of ${items.length.toLocaleString()}`);
    return shown;
  }
}
