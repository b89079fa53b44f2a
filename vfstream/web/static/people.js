// The list of people. The browser holds every name, and asks for the rights of one page of them.

import { keepInAddress, loader, session } from "./console.js";
import { Pager, badge, drawRows, personLink, tableRow } from "./lists.js";
import { NameIndex } from "./names.js";
import { $, setText } from "./page.js";
import { hasCardDoor, heldDoors, obstacle } from "./rights.js";
import { count, joined } from "./words.js";

const MAX_LISTED = 4;

const table = $("#people");
const pager = new Pager($("#pager"), () => refresh());
let index;

const refresh = loader(load, { clear: () => (table.hidden = true) });

async function load() {
  index ??= new NameIndex(await session.request("names"));
  const found = index.find($("#find").value);
  const names = pager.page(found);
  const rights = new Map((await session.request("rights", { names })).map((person) => [person.name, person]));
  drawRows(table.tBodies[0], names.map((name) => rights.get(name)).filter(Boolean), personRow);
  const total = count(index.entries.length, "person", "people");
  setText($("#count"), $("#find").value ? `${found.length.toLocaleString()} of ${total}` : total);
  table.hidden = !names.length;
  setText($("#empty"), names.length ? "" : index.entries.length ? "No name matches." : "Nobody is enrolled yet.");
}

function some(names) {
  return names.slice(0, MAX_LISTED).join(", ") + (names.length > MAX_LISTED ? ` and ${names.length - MAX_LISTED} more` : "");
}

function personRow(person) {
  const doors = heldDoors(person);
  const problem = doors.length ? doors.map((door) => obstacle(person, door)).find(Boolean) : person.doors.length ? "Rights expired" : "No door";
  return tableRow(table, [
    personLink(person.name),
    some(doors),
    some(person.groups),
    joined([person.cards.length && count(person.cards.length, "card"), person.has_pin && "PIN"]),
    [
      person.suspended && badge("Suspended", "bad"),
      !person.listed && badge("Name not confirmed", "warn"),
      problem && badge(problem, "warn"),
      person.pass_until && hasCardDoor(person) && badge("Card alone", "busy"),
    ],
  ]);
}

// It waits for a load that is under way, which still needs the old index.
async function reloadNames() {
  await refresh();
  index = null;
  refresh();
}

$("#find").oninput = () => {
  pager.reset();
  refresh();
};
// Someone may have been enrolled in another tab meanwhile.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) reloadNames();
});
keepInAddress($("#find"));
$("#find").focus();
refresh();
