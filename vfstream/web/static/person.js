// One person: their doors, groups, cards and PIN, their voice, and their data.

import { askForCard } from "./cards.js";
import { act, change, download, goTo, link, loader, session, site, withQuery } from "./console.js";
import { ask, choice, field, suggestNames, tick } from "./dialog.js";
import { badge, button, drawRows, facts, name, row } from "./lists.js";
import { NameIndex } from "./names.js";
import { $, element, setText } from "./page.js";
import { askForDoor, hasCardDoor, obstacle, rightRow } from "./rights.js";
import { count, dateWords, lockoutWords, untilWords } from "./words.js";

const MAX_PASS_DAYS = 7;
const MAX_SUGGESTED_GROUPS = 12;

const who = { name: new URLSearchParams(location.search).get("name") ?? "" };
let person;

const refresh = loader(
  async () => {
    person = await session.request(withQuery("person", who));
    $("#person").hidden = false;
    setText($("#name"), person.name);
    $("#history").href = withQuery("log", { speaker: person.name, person: person.id });
    $("#suspended").hidden = !person.suspended;
    setText($("#suspend"), person.suspended ? "Resume" : "Suspend");
    const rights = person.doors.map((right) => [right, obstacle(person, right.door)]);
    drawRows($("#doors"), rights, ([right, problem]) => rightRow({ ...who, group: false }, right, problem));
    drawRows($("#groups"), person.groups, groupRow);
    drawRows($("#cards"), person.cards, cardRow);
    const draw = (list, rows) => drawRows($(list), rows.filter(Boolean), ([make, ...values]) => make(...values));
    draw("#attention", [!person.listed && [unconfirmedRow], ...person.lockouts.map((lockout) => [lockoutRow, lockout])]);
    draw("#pin", [[pinRow, person.has_pin], (person.cards.length || person.pass_until) && [passRow, person.pass_until, hasCardDoor(person)]]);
    draw("#voice", [person.has_voice ? [enrolmentRow, person.enrolled_at, person.has_digits, person.takes] : [waitingRow], person.adaptations && [adaptationRow, person.adaptations], [consentRow, person.consent]]);
  },
  { poll: true },
);

function unconfirmedRow() {
  const text = "A deleted person had this name. The doors and cards that the config lists for it do not count until you confirm that they are this person's.";
  return row([name("Name not confirmed"), facts(text)], button("Confirm the name", who.name, () => change("people/confirm-name", who)));
}

function lockoutRow(lockout) {
  return row([name(lockoutWords(lockout))], button("Clear lockout", who.name, () => change("lockouts/clear", { person: who.name })));
}

function groupRow(group) {
  return row([name(group)], button("Leave", group, () => change("groups/member", { ...who, group, member: false }), "danger"));
}

function cardRow({ number, fixed_at }) {
  if (fixed_at) return row([name(number), facts(`At ${fixed_at}`)], badge("Fixed in the config"));
  return row([name(number)], button("Remove", `card ${number}`, () => change("cards/remove", { number }), "danger"));
}

function pinRow(hasPin) {
  const remove = hasPin && button("Remove", "PIN", () => change("pins/remove", who), "danger");
  return row([name("PIN"), facts(hasPin ? "Set" : "None")], button(hasPin ? "Replace" : "Set", "PIN", askForPin), remove);
}

function passRow(until, usable) {
  const text = until ? `The card opens without the voice until ${untilWords(until)}` : "A pass for a cold or a lost voice";
  const about = [name("Card alone"), facts(usable ? text : "None of their doors takes cards, so a pass opens nothing")];
  return row(about, until ? button("End the pass", who.name, () => change("cards/pass", { ...who, until: null }), "danger") : usable && button("Give a pass", who.name, askForPass));
}

const inviteLink = () => link(withQuery("invite", who), "button small edit", "Invite");

function waitingRow() {
  const about = [name("Waiting to enrol"), facts("Their cards, PIN and pass open nothing until then")];
  return row(about, inviteLink(), link(withQuery("enrol", { name: who.name }), "button small", "Enrol now"));
}

function enrolmentRow(enrolledAt, hasDigits, takes) {
  const about = [name(`Enrolled ${dateWords(enrolledAt)}`), facts(count(takes, "take"), !hasDigits && "no digits, so no door that prompts can open")];
  const enrol = (mode, label) => link(withQuery("enrol", { [mode]: who.name }), "button small", label);
  return row(about, hasDigits && enrol("add", "Add takes"), hasDigits && inviteLink(), enrol("replace", "Enrol again"));
}

function adaptationRow(takes) {
  const forget = () => ask({ title: "Forget what was learnt?", text: "The voiceprint goes back to the recorded takes.", confirm: "Forget", danger: true, submit: () => change("people/undo-adaptation", who) });
  return row([name("Learnt at doors"), facts(count(takes, "take"))], button("Forget", "learnt takes", forget, "danger"));
}

function consentRow(consent) {
  const record = () => ask({ title: "Record consent", text: `${who.name} ticks this:`, fields: [tick(site.consent, "consent", { required: true })], confirm: "Record", submit: () => change("people/consent", who) });
  return row([name("Consent"), facts(consent ? `“${consent}”` : "None is recorded")], !consent && button("Record consent", who.name, record));
}

function askForPin() {
  const [minLength, maxLength] = site.pin;
  const hint = `Leave it empty for a random one, which is safest. Otherwise type ${minLength} to ${maxLength} digits.`;
  ask({
    title: `A PIN for ${who.name}`,
    fields: [field("PIN", "pin", { inputMode: "numeric", maxLength, hint })],
    confirm: "Set the PIN",
    async submit(given) {
      const { pin } = await change("pins/set", { ...who, pin: given.pin.trim() || null });
      ask({ title: `The PIN of ${who.name}`, text: "Pass it on now. It cannot be shown again.", fields: [element("p", "secret", pin)], confirm: "Done" });
    },
  });
}

function askForPass() {
  const days = Array.from({ length: MAX_PASS_DAYS }, (_, i) => [`${i + 1}d`, count(i + 1, "day")]);
  const text = "Whoever holds the card then gets in without speaking, at this person's doors and hours.";
  ask({ title: `A pass for ${who.name}`, text, fields: [choice("For", "until", days)], confirm: "Give the pass", submit: ({ until }) => change("cards/pass", { ...who, until }) });
}

async function askForGroup() {
  const all = (await session.request("groups")).map((group) => group.name);
  const groups = all.filter((group) => !person.groups.includes(group));
  const groupField = field("Group", "group", { required: true, maxLength: 100, hint: "A new name makes a new group." });
  suggestNames($("input", groupField), async () => groups)(groups.slice(0, MAX_SUGGESTED_GROUPS).map((group) => [group]));
  function submit({ group }) {
    const meant = new NameIndex(all).spellings(group);
    if (meant.length > 1) throw new Error(`Do you mean ${meant.join(" or ")}?`);
    return change("groups/member", { ...who, group: meant[0] ?? group, member: true });
  }
  ask({ title: `Add ${who.name} to a group`, fields: [groupField], confirm: "Join", submit });
}

function askForName() {
  ask({
    title: `Rename ${who.name}`,
    text: "Their doors, cards, PIN and history stay theirs. Lists in the config go by the name, and need changing too.",
    fields: [field("New name", "name", { required: true, maxLength: 100, value: who.name })],
    confirm: "Rename",
    async submit({ name }) {
      await change("people/rename", { ...who, new: name }, { reload: false });
      goTo(withQuery("person", { name }));
    },
  });
}

function askToErase() {
  const text = "The entries stay, without the name. They stay enrolled, and new visits are logged. This cannot be undone.";
  ask({ title: `Erase ${who.name} from the log?`, text, confirm: "Erase for good", danger: true, submit: () => change("log/erase", { ...who, enrolled: true }) });
}

function askToDelete() {
  ask({
    title: `Delete ${who.name}?`,
    text: "Their recordings, voiceprint, doors, cards and PIN are erased. This cannot be undone. To keep them out for a while, suspend them.",
    fields: [tick("Also erase their name from the log", "erase")],
    confirm: "Delete for good",
    danger: true,
    async submit({ erase }) {
      await change("people/delete", { ...who, erase: Boolean(erase) }, { reload: false });
      goTo("people");
    },
  });
}

const actions = {
  suspend: () => change("people/suspend", { ...who, suspended: !person.suspended }),
  rename: askForName,
  "add-door": () => askForDoor({ ...who, group: false }, person.doors.filter((right) => !right.group)),
  "add-group": askForGroup,
  "add-card": () => askForCard(who.name),
  export: () => download(withQuery("person/export", who), `${who.name}.zip`),
  erase: askToErase,
  delete: askToDelete,
};
for (const [id, action] of Object.entries(actions)) $(`#${id}`).onclick = () => act(action);
refresh();
