// Enrolling a voice or adding takes to it, and the trial that follows.

import { act, session, site, withQuery } from "./console.js";
import { chooseDoors, summarise } from "./enrol-doors.js";
import { Microphone } from "./microphone.js";
import { $, fill, notify, setText, showDigits, showLevel } from "./page.js";
import { storedToken } from "./session.js";
import { reasonWords } from "./words.js";

const TAKES = 3;
const [TRIAL_STEP, DOORS_STEP] = [TAKES + 1, TAKES + 2];
const CONTROLS = ["stop", "record", "continue", "open-door", "open-person", "trial", "skip", "enrol-again", "start-over", "restart"];
// A press of "I have finished" before this much speech or time was meant for the last take.
const STARTED = { progress: 0.25, milliseconds: 5000 };

const query = new URLSearchParams(location.search);
const adding = query.has("add");
const doors = site.doors.filter(({ source }) => source);
const satellites = doors.filter(({ source }) => source === "wyoming").map(({ name }) => name);
const microphone = new Microphone();
let socket;
let enrolled;
let stored;
let stopTimer;
let nameAccepted = false;
let doorsChosen = adding;

function step(index) {
  [...$("#steps").children].forEach((item, i) => (i === index ? item.setAttribute("aria-current", "step") : item.removeAttribute("aria-current")));
}

function showPart(id) {
  for (const part of ["details", "screen", "rights"]) $(`#${part}`).hidden = part !== id;
}

// The first of `controls` gets the focus, so that Enter always does the next thing.
function showScreen(title, hint, { digits = "", controls = [], result = "" } = {}) {
  microphone.socket = null;
  showPart("screen");
  $("#screen").dataset.result = result;
  setText($("#title"), title);
  setText($("#hint"), hint);
  setText($("#summary"));
  showDigits(digits);
  $("#gauges").hidden = !controls.includes("stop");
  for (const id of CONTROLS) {
    $(`#${id}`).hidden = !controls.includes(id);
    $(`#${id}`).classList.toggle("primary", id === controls[0] && id !== "stop");
  }
  if (controls.length) $(`#${controls[0]}`).focus();
}

// `ariaDisabled`, unlike `disabled`, leaves the focus on the button.
function allowStop(allowed) {
  clearTimeout(stopTimer);
  $("#stop").ariaDisabled = allowed ? null : "true";
}

function startRecording(title, hint, digits) {
  const wake = satellites.includes($("#source").value) ? "Say the wake word, then all the digits without a long pause. " : "";
  showScreen(title, wake + hint, { digits, controls: ["stop"] });
  socket.tell("record");
  beginPart();
}

function beginPart() {
  fill($("#recorded"), 0);
  allowStop(false);
  stopTimer = setTimeout(() => allowStop(true), STARTED.milliseconds);
  microphone.socket = socket;
}

function stopRecording() {
  microphone.socket = null;
  allowStop(false);
  socket?.tell("stop");
}

async function openMicrophone() {
  notify("action");
  try {
    if (!$("#source").value) await microphone.open();
    return true;
  } catch (error) {
    notify("action", error.message);
    return false;
  }
}

// Each enrolment and each trial has a socket of its own, so a finished page holds nothing open.
function open(type, fields) {
  disconnect();
  socket = session.socket("enrol", handlers, { silence: 30000 });
  socket.onopen = () => socket.tell(type, { door: $("#source").value || null, ...fields });
}

function disconnect() {
  if (socket) Object.assign(socket, { onclose: null, onmessage: null }).abandon();
  socket = null;
}

async function begin() {
  disconnect();
  $("#start").disabled = true;
  if (!(await openMicrophone())) return void ($("#start").disabled = false);
  open("begin", { name: $("#name").value, add: adding, replace: $("#replace").checked, reuse_name: $("#reuse").checked, consent: $("#consent").checked });
}

async function startTrial() {
  disconnect();
  step(TRIAL_STEP);
  $("#steps").children[TRIAL_STEP].classList.remove("failed");
  showScreen("One moment", stored);
  if (await openMicrophone()) open("trial", { name: enrolled });
  else notPassed("No trial yet", stored);
}

function backToDetails(message) {
  disconnect();
  microphone.close();
  notify("action", message);
  step(0);
  showPart("details");
  $("#start").disabled = false;
  $("#name").focus();
}

// The person is stored by now, so the address says so, and a reload leads back to the trial.
function remember(name, words) {
  [enrolled, stored] = [name, words];
  history.replaceState(null, "", withQuery("enrol", { ...(adding && { add: name }), enrolled: name, door: $("#source").value }));
  $("#open-person").href = withQuery("person", { name });
  $("#enrol-again").href = withQuery("enrol", { replace: name });
  setText($("#restart"), "Enrol someone else");
}

function notPassed(title, hint, result = "warn") {
  disconnect();
  microphone.close();
  step(TRIAL_STEP);
  $("#steps").children[TRIAL_STEP].classList.add("failed");
  showScreen(title, hint, { controls: ["trial", "skip", "enrol-again"], result });
  $("#skip").onclick = () => finish("No trial passed", stored, "warn");
}

async function finish(title, hint, result) {
  disconnect();
  microphone.close();
  showScreen(title, hint, { result });
  await act(async () => {
    step(DOORS_STEP);
    $("#rights").dataset.result = result;
    setText($("#rights-hint"), `${title}. ${hint}`);
    if (!doorsChosen) await chooseDoors(enrolled, () => showPart("rights"));
    doorsChosen = true;
  });
  step(-1);
  const { usable, summary } = await summarise(enrolled).catch(({ message }) => ({ summary: message }));
  showScreen(title, hint, { controls: [...(usable && storedToken("panel") ? ["open-door"] : []), "open-person", "trial", "restart"], result });
  setText($("#summary"), summary);
}

function stopped(message) {
  if (enrolled) notPassed("The trial stopped", `${stored} The trial did not end: ${message}`);
  else backToDetails(message);
}

const handlers = {
  similar_name({ warnings }) {
    if (nameAccepted) return socket.tell("continue");
    showScreen("Is this someone else?", warnings.join(" "), { controls: ["continue", "restart"] });
    setText($("#continue"), "Use this name");
  },
  take({ index, digits, refusal, offer_start_over }) {
    const record = () => startRecording(`Read aloud (${index + 1} of ${TAKES})`, "One digit at a time, at your usual pace. It moves on when you pause.", digits);
    nameAccepted = true;
    step(index + 1);
    notify("action", refusal ?? "");
    if (!refusal) return record();
    const hint = offer_start_over ? "The fault may lie in the other takes, so it is best to start over." : index ? "The takes before it are kept." : "Nothing has been stored.";
    showScreen("That take cannot be used", hint, { digits, controls: offer_start_over ? ["start-over", "record", "restart"] : ["record", "start-over", "restart"] });
    $("#record").onclick = () => act(async () => (await openMicrophone()) && record());
  },
  // A door with a loudspeaker asks for a part of the line at a time.
  spoken({ digits }) {
    setText($("#hint"), "The door says these digits. Repeat them when it has finished.");
    showDigits(digits);
    beginPart();
  },
  recording({ level_db, progress }) {
    showLevel($("#level"), level_db);
    fill($("#recorded"), progress);
    if (progress >= STARTED.progress && microphone.socket) allowStop(true);
  },
  building: () => showScreen("Making the voiceprint", "This takes a few seconds. If you leave now, nothing is stored."),
  prepared({ warnings }) {
    if (!warnings.length) return socket.tell("continue");
    showScreen("Check before storing", warnings.join(" "), { controls: ["continue", "restart"] });
    setText($("#continue"), "Store it all the same");
  },
  enrolled({ name, takes }) {
    remember(name, adding ? `${TAKES} takes were added, so ${name} now has ${takes}.` : `${name} is enrolled.`);
    startTrial();
  },
  prompt({ digits, again }) {
    startRecording(again ? "Once more, with these" : "Now a trial: say these digits", `${stored} A door will ask like this.`, digits);
  },
  verdict({ accepted, reason }) {
    if (accepted) finish("Recognised", `${stored} They passed the trial.`, "good");
    else notPassed("Not recognised", `${stored} The trial failed: ${reasonWords(reason)}. If that keeps happening, enrol again in a quieter place.`, "bad");
  },
  taken() {
    $("#replace-row").hidden = false;
    backToDetails("Someone is enrolled under this name already. Choose another, or replace their enrolment.");
  },
  reused() {
    $("#reuse-row").hidden = false;
    backToDetails("A deleted person had this name, and the config may still give it doors and cards. Choose another, or confirm it.");
  },
  error: ({ message }) => stopped(message),
  closed: () => stopped("The connection to the daemon was lost."),
};

$("#details").onsubmit = (event) => {
  event.preventDefault();
  begin();
};
// Permission to replace one person must not carry over to another name.
$("#name").oninput = () => {
  nameAccepted = $("#replace").checked = $("#reuse").checked = false;
  $("#replace-row").hidden = $("#reuse-row").hidden = true;
};
$("#stop").onclick = stopRecording;
$("#continue").onclick = () => {
  showScreen("One moment", "");
  socket.tell("continue");
};
$("#start-over").onclick = () => act(begin);
$("#trial").onclick = startTrial;
microphone.onended = stopRecording;
session.onsignout = () => microphone.close();

step(0);
setText($("#consent-text"), site.consent);
$("#source").append(...doors.map(({ name }) => new Option(`${satellites.includes(name) ? "Voice satellite" : "Door"}: ${name}`, name)));
if (satellites.length && satellites.length === doors.length) $("#source").value = satellites[0];
$("#name").value = query.get("add") ?? query.get("replace") ?? query.get("name") ?? "";
$("#name").readOnly = $("#steps").lastElementChild.hidden = adding;
$("#replace").checked = query.has("replace");
$("#replace-row").hidden = !query.has("replace");
if (adding) {
  setText($("#details h1"), "Add takes");
  setText($("#about"), "Three more lines of digits help at a new door or microphone, or after the voice has changed.");
}
$(adding ? "#source" : "#name").focus();
if (query.has("enrolled")) {
  act(async () => {
    const { name, takes } = await session.request(withQuery("person", { name: query.get("enrolled") }));
    if (!takes) return;
    if (doors.some(({ name }) => name === query.get("door"))) $("#source").value = query.get("door");
    remember(name, `${name} is enrolled, with ${takes} takes.`);
    notPassed("Stored", stored, "good");
    $("#steps .failed").classList.remove("failed");
  });
}
