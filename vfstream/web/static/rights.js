// The doors of a person or a group, and the dialog that gives one.

import { change, site } from "./console.js";
import { ask, choice, field, sideBySide, suggestions } from "./dialog.js";
import { badge, button, facts, name, row } from "./lists.js";
import { $, element } from "./page.js";
import { endOfDay, isMidnight, lastDay, rightWords } from "./words.js";

const USUAL_HOURS = [["any", "Any hour"], ["mon-fri 08:00-18:00"], ["mon-fri 18:00-21:00"]];

export const storeDoors = site.doors.filter(({ fixed }) => !fixed).map((door) => door.name);
export const NO_STORE_DOORS = "The config lists the people of every door. Take a door's `allow` out of it to choose them here.";

// Why a person's right to a door is of no use to them, if it is not.
export function obstacle(person, door) {
  const claims = site.doors.find(({ name }) => name === door)?.claims;
  if (!claims) return "This node has no such door";
  const has = { name: true, anyone: true, pin: person.has_pin, card: person.cards.some((card) => [null, door].includes(card.fixed_at)) };
  if (!claims.length || claims.some((kind) => has[kind])) return "";
  return `Needs ${claims.map((kind) => ({ card: "a card", pin: "a PIN" })[kind]).join(" or ")}`;
}

// A pass is of use only where a card starts a visit.
export const hasCardDoor = (person) => heldDoors(person).some((door) => site.doors.find(({ name }) => name === door)?.claims.includes("card"));
export const heldDoors = (person) => [...new Set(person.doors.filter(({ ended }) => !ended).map(({ door }) => door))];

// `grantee` is { name, group }, where `group` says whether the name is a group's.
export function rightRow(grantee, right, problem = "") {
  const inherited = !grantee.group && right.group;
  const state = right.ended ? [badge("Expired", "bad")] : [!right.now && badge("Not now"), problem && badge(problem, "warn")];
  const about = [name(right.door), ...state, facts(rightWords(right))];
  if (right.fixed) return row(about, badge("Fixed in the config"));
  if (inherited) return row(about, badge(`Through ${right.group}`));
  const subject = grantee.group ? `${right.door} of ${grantee.name}` : right.door;
  return row(
    about,
    storeDoors.includes(right.door) && button("Change", subject, () => askForRight(grantee, right)),
    button("Remove", subject, () => change("rights/revoke", { ...grantee, door: right.door }), "danger"),
  );
}

// A grantee without a name is a new group, and the dialog asks for one. `held` is the rights of their own that they have.
export function askForDoor(grantee, held = []) {
  const free = storeDoors.filter((door) => !held.some((right) => right.door === door));
  if (free.length) return askForRight(grantee, {}, free);
  const text = storeDoors.length ? `${grantee.name} has every door that can be given here. Use Change to set other hours or dates.` : NO_STORE_DOORS;
  ask({ title: "No door to add", text, confirm: "Close" });
}

function askForRight(grantee, right, doors) {
  const { door, hours = "", start, until } = right;
  const timeOf = (moment) => (moment && !isMidnight(moment) ? moment.slice(11, 16) : "");
  const hoursField = field("Hours", "hours", { value: hours || (door ? "any" : ""), placeholder: "Any hour", hint: "Such as: mon-fri 08:00-18:00, sat 22:00-02:00" });
  suggestions($("input", hoursField))(USUAL_HOURS);
  const dates = (label, key, date, moment) => sideBySide(field(`${label} day`, key, { type: "date", value: date ?? "" }), field(`${key === "start" ? "Starts" : "Ends"} that day at`, `${key}Time`, { type: "time", value: timeOf(moment) }));
  ask({
    title: door ? `Change ${door} for ${grantee.name}` : grantee.name ? `Give ${grantee.name} a door` : "A new group",
    fields: [
      ...(grantee.name ? [] : [field("Name", "name", { required: true, maxLength: 100 })]),
      ...(door ? [] : [choice("Door", "door", doors.map((each) => [each]))]),
      hoursField,
      dates("First", "start", start?.slice(0, 10), start),
      dates("Last", "until", until && lastDay(until), until),
      element("p", "quiet", `Days and times may stay empty. The time zone is ${site.zone}.`),
    ],
    confirm: "Save",
    submit(given) {
      if ((given.startTime && !given.start) || (given.untilTime && !given.until)) throw new Error("A time needs its day.");
      if ((given.startTime || given.untilTime) && given.start !== given.until && !given.hours.trim()) {
        const daily = `${given.startTime || "00:00"}-${given.untilTime || "24:00"}`;
        throw new Error(`These times count on the first and the last day only. Under Hours, write ${daily} for every day, or choose Any hour.`);
      }
      // An empty field lifts a limit only if the dialog has shown that limit.
      const unlimited = (word) => (door ? word : null);
      return change("rights/grant", {
        name: grantee.name ?? given.name,
        group: grantee.group,
        new_group: !grantee.name,
        door: door ?? given.door,
        hours: given.hours.trim() || unlimited("any"),
        start: given.start ? `${given.start}T${given.startTime || "00:00"}` : unlimited("now"),
        until: (given.untilTime ? `${given.until}T${given.untilTime}` : endOfDay(given.until)) || unlimited("never"),
      });
    },
  });
}
