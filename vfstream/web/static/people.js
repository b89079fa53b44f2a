// The list of people. The browser holds every name, and asks for the rights of one page of them.

import { act, change, download, goTo, keepInAddress, loader, session, withQuery } from "./console.js";
import { ask, field } from "./dialog.js";
import { Pager, badge, drawRows, personLink, tableRow } from "./lists.js";
import { NameIndex } from "./names.js";
import { $, setText } from "./page.js";
import { hasCardDoor, heldDoors, obstacle } from "./rights.js";
import { askForTable } from "./table.js";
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
      !person.has_voice && badge("Waiting to enrol", "warn"),
      !person.listed && badge("Name not confirmed", "warn"),
      problem && badge(problem, "warn"),
      person.pass_until && person.has_voice && hasCardDoor(person) && badge("Card alone", "busy"),
    ],
  ]);
}

// It waits for a load that is under way, which still needs the old index.
async function reloadNames() {
  await refresh();
  index = null;
  refresh();
}

function askForPerson() {
  ask({
    title: "Add a person",
    text: "You can give them doors, cards and a PIN now. They open nothing until they have enrolled.",
    fields: [field("Name", "name", { required: true, maxLength: 100 })],
    confirm: "Add",
    async submit({ name }) {
      await change("people/add", { name }, { reload: false });
      goTo(withQuery("person", { name }));
    },
  });
}

$("#add-person").onclick = askForPerson;
$("#import").onclick = () => askForTable(reloadNames);
$("#export").onclick = () => act(() => download("table/export", "people.csv"));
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
