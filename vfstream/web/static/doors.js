// The live view's door cards.

import { $, setText, showLevel } from "./page.js";
import { count } from "./words.js";

const MAX_SHOWN = 24;
const STATES = { idle: ["Ready", "good"], speaking: ["Prompting", "busy"], listening: ["Listening", "busy"], watching: ["Watching", "good"] };
const TALKERS = { other: "another voice", unsure: "not sure yet", silent: "nobody speaks" };

export class Doors {
  #views = new Map();
  #cards = new Map();
  #locked = new Set();
  #outage = "";

  constructor(onshow) {
    this.onshow = onshow;
    $("#find-door").oninput = () => this.#arrange();
  }

  setNames(names) {
    this.#views = new Map(names.map((name) => [name, {}]));
    $("#find-door").hidden = names.length <= MAX_SHOWN;
    if ($("#find-door").hidden) $("#find-door").value = "";
    this.#arrange();
  }

  setLockouts(names) {
    this.#locked = new Set(names);
    for (const name of this.#cards.keys()) this.#draw(name);
  }

  // Why no door works, or nothing is known of any. While it lasts, what each door last reported means nothing.
  setOutage(outage) {
    if (outage === this.#outage) return;
    this.#outage = outage;
    for (const name of this.#cards.keys()) this.#draw(name);
  }

  update(name, changes) {
    if (!this.#views.has(name)) return;
    const view = this.#views.get(name);
    // The evidence of the last visit stays on show until the next one.
    Object.assign(view, changes, { progress: changes.progress ?? view.progress });
    this.#draw(name);
  }

  // A verdict ends the visit before its last score can be reported. A refusal with no visit has no score.
  showVerdict(name, score, speech_seconds) {
    const progress = this.#views.get(name)?.progress;
    if (progress && score !== null) this.update(name, { progress: { ...progress, score, speech_seconds } });
  }

  summarise() {
    const troubled = [...this.#views].filter(([, view]) => view.problem).map(([name]) => name);
    const some = troubled.slice(0, 5).join(", ") + (troubled.length > 5 ? ` and ${troubled.length - 5} more` : "");
    const faults = this.#outage || (troubled.length ? `a fault at ${some}` : "no faults");
    $("#summary").textContent = this.#views.size ? `${count(this.#views.size, "door")}, ${faults}` : "";
  }

  #arrange() {
    const wanted = $("#find-door").value.toLowerCase();
    const shown = [...this.#views.keys()].filter((name) => name.toLowerCase().includes(wanted)).slice(0, MAX_SHOWN);
    this.#cards = new Map(shown.map((name) => [name, $("#door").content.firstElementChild.cloneNode(true)]));
    for (const [name, card] of this.#cards) {
      $("h2", card).textContent = name;
      this.#draw(name);
    }
    $("#door-cards").replaceChildren(...this.#cards.values());
    setText($("#doors-shown"), shown.length < this.#views.size ? `${shown.length} shown` : "");
    this.onshow(shown);
  }

  #draw(name) {
    const card = this.#cards.get(name);
    if (!card) return;
    const { state = "idle", problem, level_db, progress, presence } = this.#views.get(name);
    const level = this.#outage ? null : level_db;
    const [word, tone] = this.#outage ? [this.#outage, "bad"] : problem ? ["Fault", "bad"] : STATES[state];
    Object.assign($(".state", card), { textContent: word, className: `badge state ${tone}` });
    $(".problem", card).textContent = problem ?? "";
    $(".lockout", card).hidden = !this.#locked.has(name);
    $(".decibels", card).textContent = level == null ? "no audio" : `${level} dB`;
    showLevel($(".meter", card), level);
    for (const part of [".evidence", ".bounds"]) $(part, card).hidden = state === "watching";
    if (state === "watching") drawPresence(card, presence);
    else drawEvidence(card, progress);
  }
}

function drawPresence(card, presence = { state: "silent" }) {
  $(".score", card).textContent = TALKERS[presence.state] ?? `${presence.speaker} is speaking`;
}

function drawEvidence(card, progress) {
  $(".marker", card).hidden = !progress;
  $(".score", card).textContent = "none yet";
  if (!progress) return;
  const speech = `${progress.speech_seconds.toFixed(1)} s of speech`;
  $(".score", card).textContent = progress.score === null ? `${speech} so far` : `${progress.score.toFixed(1)} after ${speech}`;
  const { reject, accept } = progress.bounds;
  // A bound is null while no score can cross it.
  $(".low", card).textContent = `reject ${reject?.toFixed(1) ?? ""}`;
  $(".high", card).textContent = `accept ${accept?.toFixed(1) ?? ""}`;
  const high = accept ?? Math.max(progress.score + 5, 10);
  const low = reject ?? Math.min(progress.score - 5, high - 20);
  const percent = progress.score === null ? 50 : 20 + (60 * (progress.score - low)) / Math.max(high - low, 1e-6);
  $(".marker", card).style.left = `${Math.min(96, Math.max(4, percent))}%`;
}
