// The panel at a door: what the daemon reports is kept in `now`, and `draw` shows the screen that follows from it.

import { $, fill, notify, setText, showDigits, showLevel } from "./page.js";
import { Keypad } from "./panel-keypad.js";
import { PanelMicrophone } from "./panel-microphone.js";
import { NameButtons } from "./panel-names.js";
import "./presses.js";
import { Session, storedToken } from "./session.js";

const RESULT_MS = 3500;
const CLAIM_MS = 30000;
const UNTOUCHED_MS = 15000;
const TICK_MS = 250;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

const session = new Session("panel");
const microphone = new PanelMicrophone({ onchange: microphoneChanged, onlevel: (decibels) => drawn?.hint && showLevel($("#level"), decibels) });
const names = new NameButtons((speaker) => claim({ speaker }));
const keypad = new Keypad((pin) => claim({ pin }, now.typingCode ? "invitation" : "claim"));
const now = { door: null, lost: false, standby: false, claim: null, visit: null, enrolment: null, typingCode: false, result: null, retryAt: 0, welcomeUntil: 0, touched: 0 };
let socket;
let words;
let drawn;

function screen() {
  const { door, visit, result } = now;
  const welcome = performance.now() < now.welcomeUntil;
  if (door && visit && ["off", "on"].includes(microphone.state)) return { ...visitScreen(visit), welcome };
  if (welcome) return { title: words.welcome, sign: "accept" };
  if (door && now.enrolment && !result) return enrolmentScreen(now.enrolment);
  if (!result) return idleScreen();
  // The choices stay in their places, so that the next try can begin at once.
  return { title: words[result.word], sign: result.word === "no_entry" ? "reject" : "notice", choices: !now.enrolment && idleScreen().choices, also: result.or_card ? words.or_card : "" };
}

function idleScreen() {
  const { door } = now;
  if (now.standby) return { title: words.other_screen, resume: true };
  if (!door?.online) return { title: door || now.lost ? words.out_of_service : words.moment };
  if (microphone.state === "failed") return { title: words.no_microphone };
  if (microphone.state === "starting") return { title: words.moment };
  if (now.claim) return { title: words.moment, who: now.claim.speaker };
  if (now.typingCode) return { title: words.code, choices: true };
  const ways = [[door.names.length, words.who], [door.pin, words.pin], [door.anyone, words.hello], [door.card, words.card]];
  const title = ways.find(([offered]) => offered)?.[1] ?? words.nobody;
  return { title, choices: true, also: door.card && title !== words.card ? words.or_card : "" };
}

function visitScreen({ digits, phase, again, speaker, own }) {
  const about = { who: speaker, cancel: own };
  if (phase === "deciding") return { ...about, title: words.moment };
  const title = digits ? (again ? words.again : words.say) : words.speak_freely;
  return { ...about, title, digits, hint: phase === "listening" ? words.listening : words.wait_for_voice };
}

function enrolmentScreen({ word, speaker, own, line, text, pin, digits, phase, sign, button }) {
  const hint = phase && (phase === "listening" ? words.listening : words.wait_for_voice);
  return { title: words[word], who: speaker, also: line, text: pin ? words.your_pin : text, secret: pin, digits, hint, sign, "go-on": words[button], cancel: own };
}

// The names and the PIN pad, or the pad for an invitation's code.
function offer(typingCode) {
  const { door } = now;
  const code = (now.typingCode = Boolean(typingCode && door?.code));
  if (!door) return;
  names.set(code ? [] : door.names, words);
  keypad.set(code ? door.code : door.pin, words, { code });
  $("#anyone").hidden = code || !door.anyone;
  $("#invited").hidden = !door.code;
  setText($("#invited"), code ? words.cancel : words.invitation);
  fitWords();
}

function draw() {
  const next = screen();
  if (JSON.stringify(next) === JSON.stringify(drawn)) return;
  if (next.digits !== drawn?.digits) showDigits(next.digits);
  if (next.choices !== drawn?.choices) forgetInput();
  const begins = !(next.choices && drawn?.choices);
  drawn = next;
  for (const id of ["title", "who", "hint", "also", "text", "secret", "go-on"]) setText($(`#${id}`), next[id] ?? "");
  for (const id of ["choices", "go-on", "cancel", "resume", "welcome"]) $(`#${id}`).hidden = !next[id];
  $("#listening").hidden = !next.hint;
  if (next.sign) document.body.dataset.result = next.sign;
  else delete document.body.dataset.result;
  fitWords();
  if (!begins) return;
  // Tab then leads to the first choice.
  $("#title").focus({ preventScroll: true });
  scrollTo(0, 0);
}

// Makes the type smaller where a long word would have to be broken.
function fitWords() {
  for (const node of [$("#title"), $("#also"), $("#enter")]) {
    Object.assign(node.style, { fontSize: "", overflowWrap: "normal" });
    const full = parseFloat(getComputedStyle(node).fontSize);
    for (let size = full; node.scrollWidth > node.clientWidth && size > full / 2; ) node.style.fontSize = `${(size *= 0.95)}px`;
    node.style.overflowWrap = "";
  }
}

function forgetInput() {
  names.clear();
  keypad.clear();
}

function tick() {
  const time = performance.now();
  if (time > now.result?.until) now.result = null;
  if (time > now.touched + UNTOUCHED_MS) {
    forgetInput();
    if (now.typingCode) offer(false);
  }
  // A door that is flooded with claims drops some without an answer, and another node may have taken a decision.
  if (time > (now.claim ?? now.visit)?.until) socket.abandon();
  draw();
  const secondsTo = (moment) => Math.max(0, Math.ceil((moment - time) / 1000));
  // A lockout's wait stays until it is over. The choices stay too, since it may hold for one person only.
  $("#waiting").hidden = !(time < now.retryAt && (drawn.choices || drawn.sign === "notice"));
  setText($("#why-wait"), drawn.title === words.locked_out ? "" : words.locked_out);
  setText($("#wait"), $("#waiting").hidden ? "" : clock(secondsTo(now.retryAt)));
  const { ends, span } = (drawn.hint && now.visit?.phase === "listening" && now.visit) || {};
  $("#time").hidden = !ends;
  if (!ends) return;
  setText($("#seconds"), clock(secondsTo(ends)));
  fill($("#time-left"), (ends - time) / span);
}

// As 0:09, 14:59 or 3:20:00, which needs no words.
function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

function claim(fields, type = "claim") {
  socket.tell(type, fields);
  now.result = null;
  now.claim = { speaker: fields.speaker, until: performance.now() + CLAIM_MS };
  tick();
}

function microphoneChanged() {
  socket?.tell("microphone", { failed: microphone.state === "failed" });
  $("#level").hidden = microphone.state !== "on";
  tick();
}

function setWords(given) {
  words = given;
  document.documentElement.lang = words.language;
  document.documentElement.dir = RIGHT_TO_LEFT.test(Object.values(words).join()) ? "rtl" : "ltr";
  document.title = words.door;
  const labels = { door: words.door, anyone: words.tap, cancel: words.cancel, resume: words.use_this_screen, welcome: words.welcome };
  for (const [id, label] of Object.entries(labels)) setText($(`#${id}`), label);
  $("#level").ariaLabel = words.level;
  $("#time-left").ariaLabel = words.time_left;
}

const handlers = {
  door(door) {
    Object.assign(now, { door, standby: false });
    notify("connection");
    setWords(door.words);
    offer(now.typingCode);
    microphone.sendTo(door.microphone ? socket : null);
    microphoneChanged();
  },
  standby() {
    Object.assign(now, { door: null, standby: true, claim: null, enrolment: null, visit: null });
    microphone.sendTo(null);
  },
  visit(visit) {
    if (visit.phase === "deciding") visit.until = performance.now() + CLAIM_MS;
    Object.assign(now, { visit, claim: null, result: null, retryAt: 0 });
  },
  enrolment(enrolment) {
    Object.assign(now, { enrolment: enrolment.word && enrolment, claim: null });
    offer(false);
  },
  time({ seconds }) {
    if (now.visit) Object.assign(now.visit, { ends: performance.now() + 1000 * seconds, span: Math.max(now.visit.span ?? 1, 1000 * seconds) });
  },
  result({ word, wait, seconds, or_card }) {
    const time = performance.now();
    Object.assign(now, { claim: null, visit: null, result: null });
    if (wait) now.retryAt = time + 1000 * wait;
    if (word === "welcome") now.welcomeUntil = time + RESULT_MS;
    // A result waits its turn behind a welcome.
    else if (word) now.result = { word, or_card, until: seconds ? time + 1000 * seconds : Math.max(time, now.welcomeUntil) + RESULT_MS };
  },
  error: ({ message }) => notify("connection", message),
  async closed() {
    Object.assign(now, { door: null, lost: true, claim: null, enrolment: null, visit: null });
    tick();
    await session.whenBack();
    connect();
  },
};

// A screen that another has replaced does not take the door back by reconnecting.
function connect() {
  const drawing = Object.entries(handlers).map(([type, handle]) => [type, (message) => (handle(message), tick())]);
  socket = session.socket(now.standby ? "panel/socket?standby" : "panel/socket", Object.fromEntries(drawing), { silence: 30000 });
}

$("#anyone").onclick = () => claim({});
$("#cancel").onclick = () => socket.tell("cancel");
$("#go-on").onclick = () => socket.tell("continue");
$("#invited").onclick = () => (offer(!now.typingCode), tick());
$("#resume").onclick = () => socket.tell("resume");
for (const type of ["pointerdown", "keydown", "input"]) addEventListener(type, () => (now.touched = performance.now()), true);
// A refusal goes when the next try begins.
for (const type of ["click", "keydown"]) addEventListener(type, () => drawn?.sign && drawn.sign !== "accept" && (now.result = null), true);
addEventListener("resize", fitWords);
addEventListener("keydown", ({ key }) => key === "Escape" && (drawn?.cancel ? socket.tell("cancel") : forgetInput()));
session.onsignout = () => words && microphone.sendTo(null);

setWords((await session.start()).words);
$("#to-console").hidden = !storedToken("console");
connect();
setInterval(tick, TICK_MS);
// A tablet whose screen sleeps stops its microphone too.
// Safari grants the lock only during a touch, and every browser releases it when the page is hidden.
let wakeLock;
async function stayAwake() {
  if (!wakeLock || wakeLock.released) wakeLock = await navigator.wakeLock?.request().catch(() => {});
}
for (const type of ["visibilitychange", "pointerup", "keydown"]) document.addEventListener(type, stayAwake, true);
stayAwake();
