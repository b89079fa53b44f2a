// Visits and refusals for each person and door over a period, and who should add takes.

import { keepInAddress, link, loader, session, site, withQuery } from "./console.js";
import { Pager, drawRows, facts, name, personLink, row, tableRow } from "./lists.js";
import { NameIndex } from "./names.js";
import { $, setText } from "./page.js";
import { addDays, count, endOfDay, reasonWords } from "./words.js";

const DAYS = 30;

const form = $("#filter");
const table = $("#visits");
const pagers = { visits: new Pager($("#pager"), draw), advice: new Pager($("#advice-pager"), draw) };
// Null while the period that is chosen has not been counted.
let report = null;

const refresh = loader(load, { clear: () => setText($("#totals")) });

async function load() {
  report = null;
  draw();
  setText($("#totals"), "Counting…");
  const { visits, add_takes } = await session.request(withQuery("report", { since: form.elements.since.value, until: endOfDay(form.elements.until.value) }));
  report = { ranked: visits, visits: new NameIndex(visits, (visit) => visit.name ?? ""), advice: new NameIndex(add_takes, (item) => item.name) };
  draw();
}

function draw() {
  for (const part of document.querySelectorAll(".counted")) part.hidden = !report;
  if (!report) return;
  const { find, door } = form.elements;
  const named = new Set(report.visits.find(find.value));
  const found = report.ranked.filter((visit) => named.has(visit) && (!door.value || visit.door === door.value));
  const total = (key) => found.reduce((sum, visit) => sum + visit[key], 0);
  setText($("#totals"), `${count(total("accepted") + total("refused"), "visit")}, ${total("refused").toLocaleString()} refused`);
  drawRows(table.tBodies[0], pagers.visits.page(found), visitRow);
  table.hidden = !found.length;
  setText($("#empty"), found.length ? "" : "No visit matches.");
  drawRows($("#advice"), pagers.advice.page(report.advice.find(find.value)), adviceRow);
}

function visitRow({ name: speaker, person, enrolled, door, accepted, fallbacks, refused, reasons }) {
  const { since, until } = Object.fromEntries(new FormData(form));
  const who = enrolled ? personLink(speaker) : name(speaker ?? "Nobody known");
  const entries = person && Object.assign(link(withQuery("log", { speaker, person, door, since, until }), "", "Log"), { ariaLabel: `Log: ${speaker} at ${door}` });
  const why = Object.entries(reasons).sort(([, a], [, b]) => b - a).map(([reason, times]) => `${reasonWords(reason)} (${times.toLocaleString()})`);
  return tableRow(table, [who, door, accepted.toLocaleString() + (fallbacks ? ` (${fallbacks.toLocaleString()} by fallback)` : ""), refused.toLocaleString(), why.join(", "), entries]);
}

function adviceRow({ name: person, why }) {
  return row([personLink(person), facts(why)], link(withQuery("enrol", { add: person }), "button small", "Add takes"));
}

function narrow() {
  for (const pager of Object.values(pagers)) pager.reset();
  draw();
}

form.elements.door.append(...site.doors.map((door) => new Option(door.name)));
form.elements.since.defaultValue = addDays(site.today, 1 - DAYS);
form.elements.until.defaultValue = site.today;
keepInAddress(...form.elements);
form.onsubmit = (event) => event.preventDefault();
form.elements.since.onchange = form.elements.until.onchange = refresh;
form.elements.find.oninput = form.elements.door.onchange = narrow;
refresh();
