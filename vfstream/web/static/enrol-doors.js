// The last step of an enrolment: which doors and groups the person gets.

import { act, change, session, withQuery } from "./console.js";
import { tick } from "./dialog.js";
import { $, element } from "./page.js";
import { NO_STORE_DOORS, heldDoors, obstacle, storeDoors } from "./rights.js";
import { rightWords } from "./words.js";

const load = (name) => session.request(withQuery("person", { name }));

// Resolves once the choice is saved, or at once if there is nothing to choose. `show` is called if there is.
export async function chooseDoors(name, show) {
  const [person, groups] = await Promise.all([load(name), session.request("groups")]);
  const options = {
    door: storeDoors.filter((door) => !person.doors.some((right) => right.door === door)).map((door) => [door, door]),
    group: groups
      .filter((group) => !person.groups.includes(group.name))
      .map((group) => [group.name, `${group.name}: ${group.doors.map((right) => `${right.door} (${rightWords(right)})`).join(", ") || "no door"}`]),
  };
  if (!options.door.length && !options.group.length) return;
  const fieldset = (key, legend) => options[key].length ? [element("fieldset", "", element("legend", "", legend), ...options[key].map(([value, label]) => tick(label, key, { value })))] : [];
  $("#options").replaceChildren(...fieldset("door", "Doors, at any hour"), ...fieldset("group", "Groups"));
  show();
  $("#options input").focus();
  await new Promise((resolve) => {
    $("#rights").onsubmit = (event) => {
      event.preventDefault();
      const chosen = new FormData($("#rights"));
      act(async () => {
        for (const door of chosen.getAll("door")) await change("rights/grant", { name, door });
        for (const group of chosen.getAll("group")) await change("groups/member", { name, group, member: true });
        resolve();
      });
    };
  });
}

// What the doors will do for them.
export async function summarise(name) {
  const person = await load(name);
  const problems = heldDoors(person).map((door) => [door, obstacle(person, door)]);
  const usable = problems.filter(([, problem]) => !problem).map(([door]) => door);
  const lines = [
    usable.length && `Their doors: ${usable.join(", ")}.`,
    ...problems.filter(([, problem]) => problem).map(([door, problem]) => `${door}: ${problem[0].toLowerCase()}${problem.slice(1)}.`),
    !problems.length && `No door lets them in yet. ${storeDoors.length ? "" : NO_STORE_DOORS}`,
    person.suspended && "They are suspended.",
    !person.listed && "The config's lists do not count for them until their name is confirmed.",
  ];
  return { usable: usable.length > 0, summary: lines.filter(Boolean).join("\n") };
}
