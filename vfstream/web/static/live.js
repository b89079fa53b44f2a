// The live view: the doors, and what needs the administrator now.

import { askForHolder } from "./cards.js";
import { change, loader, session } from "./console.js";
import { Doors } from "./doors.js";
import { Pager, badge, button, drawRows, entryName, eventBadge, facts, name, personLink, row } from "./lists.js";
import { $, element, notify } from "./page.js";
import { NO_ANSWER } from "./session.js";
import { lockoutWords, reasonWords, recentWords } from "./words.js";

const doors = new Doors((names) => socket.tell("show", { doors: names }));
const pagers = { lockouts: new Pager($("#lockout-pager"), () => refresh()), cards: new Pager($("#card-pager"), () => refresh()) };
let socket;

function connect() {
  let refusal;
  socket = session.socket("live", {
    names: ({ names }) => doors.setNames(names),
    views({ views, connected }) {
      doors.setOutage(connected ? "" : "no broker");
      for (const [door, view] of views) doors.update(door, view);
      doors.summarise();
      notify("connection", connected ? "" : "The daemon has lost its broker. No door opens until it is back.");
    },
    presence: ({ door, presence }) => doors.update(door, { presence }),
    decided({ door, score, speech_seconds }) {
      doors.showVerdict(door, score, speech_seconds);
      refresh();
    },
    error: ({ message }) => (refusal = message),
    async closed() {
      doors.setOutage("no contact");
      doors.summarise();
      notify("connection", refusal ?? NO_ANSWER);
      await session.whenBack();
      connect();
    },
  });
}

const refresh = loader(
  async () => {
    const { decisions, lockouts, cards, today } = await session.request("overview");
    const dated = (item) => ({ ...item, time: recentWords(item.time, today) });
    const atDoors = lockouts.filter(isDoors);
    doors.setLockouts(atDoors.map((lockout) => lockout.name));
    drawRows($("#decisions"), decisions.map(dated), decisionRow);
    drawRows($("#lockouts"), pagers.lockouts.page([...atDoors, ...lockouts.filter((lockout) => !isDoors(lockout))]), lockoutRow);
    drawRows($("#cards"), pagers.cards.page(cards).map(dated), cardRow);
  },
  { poll: true },
);

const isDoors = ({ kind }) => !["person", "holder"].includes(kind);

function decisionRow({ event, time, door, reason, score, detail, ...who }) {
  const about = facts(door, reasonWords(reason), score !== null && `score ${score.toFixed(1)}`, detail);
  const item = row([element("time", "quiet", time), entryName(who) ?? name("No name"), about]);
  item.prepend(eventBadge(event));
  return item;
}

function lockoutRow(lockout) {
  const [kind, title] = isDoors(lockout) ? ["door", name(`Door: ${lockout.name}`)] : ["person", personLink(lockout.name)];
  return row([title, facts(lockoutWords(lockout))], button("Clear lockout", lockout.name, () => change("lockouts/clear", { [kind]: lockout.name })));
}

function cardRow({ number, door, time, removed }) {
  return row([name(number), removed && badge("Removed earlier", "warn"), facts(door, time)], button("Assign", number, () => askForHolder(number)));
}

connect();
refresh();
