// Invitation codes for a list of people, as slips to print, and the invitations that are open.

import { act, change, loader, session, site } from "./console.js";
import { Pager, button, drawRows, facts, name, personLink, row } from "./lists.js";
import { $, element, notify } from "./page.js";
import { addDays, endOfDay, untilWords } from "./words.js";

const NAMES_AT_ONCE = 50;
const DEFAULT_DAYS = 7;

const pager = new Pager($("#pager"), () => refresh());
const slips = new Map();
let overview;

const refresh = loader(async () => {
  overview = await session.request("invitations");
  notify("panels", overview.buttons.length ? "" : "No door has a panel on which to type a code. Panels are set under web.panels in the config; the Home Assistant add-on has none.");
  drawRows($("#open"), pager.page(overview.open), ({ name, until }) =>
    row([personLink(name), facts(`Until ${untilWords(until)}`)], button("Cancel", name, () => cancel(name), "danger")),
  );
});

async function cancel(name) {
  await change("invitations/cancel", { name });
  slips.get(name)?.remove();
}

function slip({ name: person, code, until, has_voice }) {
  const how = `Tap “${overview.buttons.join("” or “")}” on the door's panel, and type this code to ${has_voice ? "record more of your voice" : "enrol your voice"}.`;
  return element("li", "card", element("h2", "", name(person)), element("p", "secret", code), facts(`${how} It works once, until ${untilWords(until)}.`));
}

// After an error the field holds those who have no code yet.
async function invite() {
  const names = [...new Set($("#names").value.split("\n").map((line) => line.trim()).filter(Boolean))];
  try {
    while (names.length) {
      const codes = await session.request("invitations/make", { names: names.slice(0, NAMES_AT_ONCE), until: endOfDay($("#last-day").value) });
      names.splice(0, NAMES_AT_ONCE);
      for (const code of codes) {
        slips.get(code.name)?.remove();
        slips.set(code.name, $("#slips").appendChild(slip(code)));
      }
      $("#made").hidden = false;
    }
    $("#made h2").focus();
  } finally {
    $("#names").value = names.join("\n");
    await refresh();
  }
}

$("#invite").onsubmit = (event) => {
  event.preventDefault();
  act(invite);
};
$("#print").onclick = () => print();
Object.assign($("#last-day"), { min: site.today, value: addDays(site.today, DEFAULT_DAYS) });
await refresh();
const chosen = new URLSearchParams(location.search).getAll("name");
$("#names").value ||= (chosen.length ? chosen : overview?.uninvited ?? []).join("\n");
