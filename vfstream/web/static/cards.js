// Dialogs that give a card to a person: from the person's side, and from that of an unknown card.

import { change, session } from "./console.js";
import { MAX_SUGGESTIONS, ask, field, nameField, suggestions, typedPerson } from "./dialog.js";
import { $, element, setText, sleep } from "./page.js";
import { secondWords } from "./words.js";

const POLL_MS = 700;

export function askForHolder(number) {
  ask({ title: `Assign the card ${number}`, fields: [nameField("Person", "name")], confirm: "Assign", submit: async ({ name }) => change("cards/add", { name: await typedPerson(name), number }) });
}

// A card that is presented at any door meanwhile fills in the number. Saving it is left to the administrator.
export async function askForCard(name) {
  const numberField = field("Card number", "number", { required: true, maxLength: 100 });
  const status = Object.assign(element("p", "quiet"), { role: "status" });
  const input = $("input", numberField);
  const suggest = suggestions(input);
  const dialog = ask({
    title: `Give ${name} a card`,
    text: "Type its number, or present it at a door now.",
    fields: [numberField, status],
    confirm: "Add the card",
    submit: ({ number }) => change("cards/add", { name, number }),
  });
  let before;
  for (; dialog.open; await sleep(POLL_MS)) {
    // One that was taken from somebody may have been lost, and presented by whoever found it.
    const cards = await session.request("cards/unknown").then((all) => all.filter((card) => !card.removed), () => null);
    const newest = cards && JSON.stringify(cards[0] ?? null);
    if (!cards || newest === before) continue;
    // A stranger's card must not replace a number that is there already.
    if (before && cards.length && !input.value) {
      input.value = cards[0].number;
      setText(status, `Presented at ${cards[0].door}, ${secondWords(cards[0].time)}.`);
    }
    before = newest;
    suggest(cards.filter(({ number }) => number !== input.value).slice(0, MAX_SUGGESTIONS).map(({ number, door }) => [number, `${number} at ${door}`]));
  }
}
