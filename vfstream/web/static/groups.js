// Groups: the doors of each, and its members.

import { change, keepInAddress, loader, session } from "./console.js";
import { ask, nameField, typedPerson } from "./dialog.js";
import { Pager, button, drawRows, name, personLink } from "./lists.js";
import { NameIndex } from "./names.js";
import { $, element, setText } from "./page.js";
import { askForDoor, rightRow } from "./rights.js";
import { count } from "./words.js";

const FIRST_MEMBERS = 40;

const pager = new Pager($("#pager"), draw);
const expanded = new Set();
let groups = [];

const refresh = loader(async () => {
  const loaded = new NameIndex(await session.request("groups"), (group) => group.name).find("");
  groups = loaded.map((group) => ({ ...group, members: new NameIndex(group.members) }));
  draw();
});

// The search finds a group by its name, or by a member, who is then among those shown.
function draw() {
  const wanted = $("#find").value;
  const byName = new Set(new NameIndex(groups, (group) => group.name).find(wanted));
  const found = groups
    .map((group) => ({ name: group.name, doors: group.doors, total: group.members.entries.length, members: group.members.find(byName.has(group) ? "" : wanted), expanded: expanded.has(group.name), named: byName.has(group) }))
    .filter(({ named, members }) => named || members.length);
  drawRows($("#groups"), pager.page(found), groupCard);
  setText($("#count"), count(groups.length, "group"));
  setText($("#empty"), found.length ? "" : groups.length ? "No group or member matches." : "A group gives the same doors and hours to several people. There is none yet.");
}

function groupCard(group) {
  const grantee = { name: group.name, group: true };
  const setMember = (person, member) => change("groups/member", { name: person, group: group.name, member });
  const addMember = () => ask({ title: `Add someone to ${group.name}`, fields: [nameField("Person", "name")], confirm: "Add", submit: async (given) => setMember(await typedPerson(given.name), true) });
  const text = "Its members lose the doors that they have through it, and stay enrolled.";
  const remove = () => ask({ title: `Delete the group ${group.name}?`, text, confirm: "Delete the group", danger: true, submit: () => change("groups/delete", { name: group.name }) });
  const member = (person) => {
    const leave = button("×", person, () => setMember(person, false));
    leave.ariaLabel = leave.title = `Remove ${person} from ${group.name}`;
    return element("li", "", personLink(person), leave);
  };
  const doors = element("ul", "rows loaded", ...group.doors.map((right) => rightRow(grantee, right)));
  doors.dataset.empty = "No door yet.";
  const shown = group.members.length < group.total ? `${group.members.length} of ` : "";
  const members = group.expanded ? group.members : group.members.slice(0, FIRST_MEMBERS);
  const expand = Object.assign(element("button", "small", `Show all ${group.members.length.toLocaleString()}`), { hidden: members.length === group.members.length, onclick: () => (expanded.add(group.name), draw()) });
  return element(
    "article",
    "card",
    element("div", "heading", element("h2", "", name(group.name)), element("p", "quiet", shown + count(group.total, "member"))),
    doors,
    element("ul", "members", ...members.map(member)),
    element("div", "actions", expand, button("Add a door", group.name, () => askForDoor(grantee, group.doors)), button("Add a member", group.name, addMember), button("Delete", group.name, remove, "danger")),
  );
}

$("#new").onclick = () => askForDoor({ group: true });
$("#find").oninput = () => {
  pager.reset();
  draw();
};
keepInAddress($("#find"));
refresh();
