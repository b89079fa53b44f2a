// A question in a dialog, and the fields of forms.

import { session } from "./console.js";
import { NameIndex } from "./names.js";
import { $, element } from "./page.js";
import { whileBusy } from "./presses.js";

export const MAX_SUGGESTIONS = 6;

// `submit` gets the fields' values by their names. What it throws is shown, and what was typed stays.
export function ask({ title, text, fields = [], confirm, danger = false, submit }) {
  const notice = Object.assign(element("p", "notice"), { role: "alert" });
  const go = element("button", danger ? "danger" : "primary", confirm);
  const cancel = Object.assign(element("button", "", "Cancel"), { type: "button", hidden: !submit, autofocus: danger && !fields.length });
  const form = element("form", "", element("h2", "", title), element("p", "", text ?? ""), ...fields, notice, element("div", "actions", go, cancel));
  const dialog = Object.assign(element("dialog", "", form), { ariaLabel: title, onclose: () => dialog.remove() });
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await whileBusy(() => submit?.(Object.fromEntries(new FormData(form))));
      dialog.close();
    } catch (error) {
      notice.textContent = error.message;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function field(label, name, { hint, ...attributes } = {}) {
  const input = Object.assign(element("input"), { name, autocomplete: "off", spellcheck: false, ...attributes });
  return element("div", "field", element("label", "", label, input), ...(hint ? [element("p", "quiet", hint)] : []));
}

export function choice(label, name, options) {
  const select = Object.assign(element("select", "", ...options.map(([value, text]) => new Option(text ?? value, value))), { name, ariaLabel: label });
  return element("div", "field", element("label", "", label, select));
}

export function tick(label, name, attributes = {}) {
  return element("label", "check", Object.assign(element("input"), { type: "checkbox", name, ...attributes }), element("span", "", label));
}

export const sideBySide = (...fields) => element("div", "fields", ...fields);

// Buttons under a field, each of which fills it in.
export function suggestions(input) {
  const root = element("div", "suggestions");
  input.closest(".field").append(root);
  const choose = (value) => {
    input.value = value;
    input.focus();
    input.dispatchEvent(new Event("change", { bubbles: true }));
  };
  const button = ([value, label = value]) => Object.assign(element("button", "small", element("bdi", "", label)), { type: "button", onclick: () => choose(value) });
  return (options) => root.replaceChildren(...options.map(button));
}

// `loadNames` is called at the first key, so that a page does not wait for a long list that nobody may need.
export function suggestNames(input, loadNames = () => session.request("names")) {
  const suggest = suggestions(input);
  let index;
  input.addEventListener("change", () => document.activeElement === input && suggest([]));
  input.addEventListener("input", async () => {
    index ??= loadNames().then((names) => new NameIndex(names), () => new NameIndex([]));
    const found = (await index).find(input.value).filter((name) => input.value && name !== input.value);
    suggest(found.slice(0, MAX_SUGGESTIONS).map((name) => [name]));
  });
  return suggest;
}

// The one person whom a typed name means. A part of a name is not enough, since it decides who gets in.
export async function typedPerson(text) {
  const index = new NameIndex(await session.request("names"));
  const names = index.spellings(text);
  if (names.length === 1) return names[0];
  const near = index.find(text).slice(0, MAX_SUGGESTIONS);
  throw new Error(near.length ? `Do you mean ${near.join(" or ")}?` : `Nobody is called ${text}.`);
}

export function nameField(label, name, loadNames) {
  const root = field(label, name, { required: true, maxLength: 100 });
  suggestNames($("input", root), loadNames);
  return root;
}
