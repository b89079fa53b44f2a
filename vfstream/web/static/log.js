// The log, newest first, with its filters, pages and export.

import { askForHolder } from "./cards.js";
import { act, change, download, keepInAddress, loader, session, site, withQuery } from "./console.js";
import { ask, field, suggestNames } from "./dialog.js";
import { button, drawRows, entryName, eventBadge, facts, tableRow } from "./lists.js";
import { $, setText } from "./page.js";
import { endOfDay, joined, reasonWords, secondWords } from "./words.js";

const KINDS = { visits: ["accept", "reject"], accept: ["accept"], reject: ["reject"], calls: ["call"], runs: ["start", "stop", "crash"], "": [] };
KINDS.changes = site.events.filter((event) => ![...KINDS.visits, ...KINDS.calls, ...KINDS.runs, "verify", "trial"].includes(event));

const form = $("#filter");
const table = $("#entries");
// Where each page on the way to this one starts.
let starts = [""];
let next;

function filter() {
  const { since, until, speaker, person, door, result } = Object.fromEntries(new FormData(form));
  const kinds = KINDS[result];
  const outcome = kinds ? kinds.map((event) => ["event", event]) : [["reason", result]];
  return [...Object.entries({ since, until: endOfDay(until), speaker: person ? "" : speaker.trim(), person, door }), ...outcome];
}

function clear() {
  table.hidden = $("#pager").hidden = true;
  setText($("#empty"));
}

const refresh = loader(load, { clear });

async function load() {
  table.ariaBusy = "true";
  const page = await session.request(withQuery("log", [...filter(), ["before", starts.at(-1)]]));
  next = page.next;
  drawRows(table.tBodies[0], page.entries, entryRow);
  table.hidden = !page.entries.length;
  table.ariaBusy = null;
  setText($("#empty"), page.entries.length ? "" : "No entry matches.");
  $("#pager").hidden = starts.length === 1 && !next;
  [$("#newer").disabled, $("#older").disabled] = [starts.length === 1, !next];
  setText($("#page"), `Page ${starts.length}`);
}

function entryRow({ time, event, door, reason, score, card, detail, actor, ...who }) {
  const unknownCard = card && !who.label && reason === "unknown_speaker";
  const about = joined([reasonWords(reason), score !== null && `score ${score.toFixed(1)}`, card && `card ${card}`, detail]);
  const by = ["accept", "reject"].includes(event) ? "" : actor && facts(`by ${actor}`);
  return tableRow(table, [secondWords(time), eventBadge(event), entryName(who), door, [about, by, unknownCard && button("Assign", card, () => askForHolder(card))]]);
}

function turn(to) {
  starts = to;
  next = null;
  refresh();
}

function askToErase() {
  const text = "This erases one deleted person from the log. The entries stay, and it cannot be undone. For someone who is enrolled, use their page.";
  const fields = [field("Name", "name", { required: true, maxLength: 200, value: form.elements.speaker.value })];
  ask({ title: "Erase a name", text, fields, confirm: "Erase for good", danger: true, submit: (given) => change("log/erase", given) });
}

form.elements.door.append(...site.doors.map((door) => new Option(door.name)));
$("#reasons").append(...site.reasons.map((reason) => new Option(reasonWords(reason), reason)));
suggestNames(form.elements.speaker);
// A link gives one person by their id, since two may have had the same name. Typing goes by the name.
form.elements.speaker.addEventListener("input", () => (form.elements.person.value = ""));
keepInAddress(...form.querySelectorAll("[name]"));
form.onchange = form.onsubmit = (event) => {
  event.preventDefault();
  turn([""]);
};
$("#newer").onclick = () => starts.length > 1 && turn(starts.slice(0, -1));
$("#older").onclick = () => next && turn([...starts, next]);
for (const format of ["csv", "json"]) {
  $(`#${format}`).onclick = () => act(() => download(withQuery("log/export", [...filter(), ["format", format]]), `log.${format}`));
}
$("#erase").onclick = askToErase;
setText($("#zone"), `Times are in ${site.zone}`);
refresh();
