// The daemon's records, in words.

const REASONS = {
  match: "voice matched",
  card_only: "card alone, with a pass",
  fallback: "near miss, then a card or PIN",
  no_match: "voice did not match",
  wrong_prompt: "wrong digits",
  no_speech: "nobody spoke",
  too_short: "too little speech",
  no_digits: "enrolled without digits",
  unknown_speaker: "unknown name, card or PIN",
  not_allowed: "not allowed here or now",
  locked_out: "locked out",
  busy: "door was busy",
  cancelled: "cancelled",
  audio_fault: "faulty audio",
  error: "error in the daemon",
};
const LOCKOUTS = { person: "by name", holder: "by card or PIN", door: "claims without a card or PIN", pin: "PINs" };
const DONE = {
  "rights/grant": ({ name, door }) => `The right of ${name} to ${door} is saved.`,
  "rights/revoke": ({ name, door }) => `The right of ${name} to ${door} is removed.`,
  "people/add": ({ name }) => `${name} is waiting to enrol.`,
  "people/suspend": ({ name, suspended }) => `The suspension of ${name} has ${suspended ? "begun" : "ended"}.`,
  "people/rename": (body) => `The name ${body.name} is changed to ${body.new}.`,
  "people/confirm-name": ({ name }) => `The name ${name} is confirmed.`,
  "people/consent": ({ name }) => `The consent of ${name} is recorded.`,
  "people/delete": ({ name }) => `Deleted ${name}.`,
  "cards/add": ({ name, number }) => `The card ${number} now belongs to ${name}.`,
  "cards/remove": ({ number }) => `The card ${number} is removed.`,
  "cards/pass": ({ name, until }) => `The pass of ${name} ${until ? "is saved" : "has ended"}.`,
  "pins/set": ({ name }) => `The PIN of ${name} is set.`,
  "pins/remove": ({ name }) => `The PIN of ${name} is removed.`,
  "groups/member": ({ name, group, member }) => (member ? `Added ${name} to ${group}.` : `Removed ${name} from ${group}.`),
  "groups/delete": ({ name }) => `The group ${name} is deleted.`,
  "lockouts/clear": ({ person, door }) => `The lockout of ${person ?? door} is cleared.`,
};

export const doneWords = (route, body) => DONE[route]?.(body);
export const reasonWords = (reason) => REASONS[reason] ?? reason?.replaceAll("_", " ");
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
export const joined = (facts) => facts.filter(Boolean).join(" · ");

export function lockoutWords({ kind, wait }) {
  const time = wait < 90 ? `${wait} s` : wait < 5400 ? `${Math.round(wait / 60)} min` : `${Math.round(wait / 3600)} h`;
  return `Locked out for ${time}: ${LOCKOUTS[kind] ?? kind}`;
}

// The daemon sends times as the site's clocks show them. Reading and writing them as UTC leaves them as they are.
const formatter = (options) => {
  const format = new Intl.DateTimeFormat([], { ...options, timeZone: "UTC" });
  return (time) => format.format(new Date(`${time}Z`));
};
export const dateWords = formatter({ dateStyle: "medium" });
const minuteWords = formatter({ dateStyle: "medium", timeStyle: "short" });
export const secondWords = formatter({ dateStyle: "medium", timeStyle: "medium" });

const clockWords = formatter({ timeStyle: "medium" });
export const recentWords = (time, today) => (time.startsWith(today) ? clockWords : minuteWords)(time);

export const addDays = (date, days) => new Date(Date.parse(date) + 86400000 * days).toISOString().slice(0, 10);
export const isMidnight = (time) => time.endsWith("T00:00:00");
// People name the last day of a period, and the daemon the moment after it.
export const endOfDay = (date) => date && `${date}T24:00`;
export const lastDay = (until) => addDays(until.slice(0, 10), isMidnight(until) ? -1 : 0);
export const untilWords = (until) => (isMidnight(until) ? `the end of ${dateWords(`${lastDay(until)}T00:00`)}` : minuteWords(until));

export function rightWords({ hours, start, until }) {
  const from = start && `from ${(isMidnight(start) ? dateWords : minuteWords)(start)}`;
  return joined([hours || "At any hour", from, until && `until ${untilWords(until)}`]);
}
