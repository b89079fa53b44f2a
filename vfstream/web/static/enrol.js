import { Microphone } from "./microphone.js";
import { $, fill, notify, showDigits, showLevel } from "./page.js";
import { inWords } from "./reasons.js";
import { Session } from "./session.js";

const TRIAL_STEP = 4;
const CONTROLS = ["stop", "record", "open-door", "trial", "restart"];

const session = new Session("console");
const microphone = new Microphone();
let socket;
let enrolled = false;

function step(index) {
  [...$("#steps").children].forEach((item, i) => (i === index ? item.setAttribute("aria-current", "step") : item.removeAttribute("aria-current")));
}

// The first of `controls` gets the focus, so that Enter always does the next thing.
function showScreen(title, hint, { digits = "", controls = [] } = {}) {
  microphone.socket = null;
  $("#details").hidden = true;
  $("#screen").hidden = false;
  $("#title").textContent = title;
  $("#hint").textContent = hint;
  showDigits(digits);
  $("#gauges").hidden = !controls.includes("stop");
  for (const id of CONTROLS) $(`#${id}`).hidden = !controls.includes(id);
  if (controls.length) $(`#${controls[0]}`).focus();
}

function startRecording(title, hint, digits) {
  showScreen(title, hint, { digits, controls: ["stop"] });
  fill($("#recorded"), 0);
  socket.tell("record");
  microphone.socket = socket;
}

function finish(title, hint) {
  step(-1);
  microphone.close();
  showScreen(title, hint, { controls: [...(session.hasPanel ? ["open-door"] : []), "trial", "restart"] });
  $("#restart").textContent = "Enrol someone else";
}

async function openMicrophone() {
  notify();
  try {
    if (!$("#source").value && !microphone.stream) await microphone.open();
    return true;
  } catch (error) {
    microphone.close();
    notify(error.message);
    return false;
  }
}

const handlers = {
  take({ index, digits, refusal }) {
    const record = () => startRecording(`Read aloud (${index + 1} of ${TRIAL_STEP - 1})`, "One digit at a time, at your usual pace. It moves on when you pause.", digits);
    step(index + 1);
    notify(refusal ?? "");
    if (!refusal) return record();
    showScreen("That take cannot be used", "Nothing has been stored.", { digits, controls: ["record", "restart"] });
    $("#record").onclick = async () => (await openMicrophone()) && record();
  },
  recording({ level_db, progress }) {
    showLevel($("#level"), level_db);
    fill($("#recorded"), progress);
  },
  building: () => showScreen("Making the voiceprint", "This takes a few seconds."),
  enrolled({ name }) {
    enrolled = name;
    step(TRIAL_STEP);
  },
  prompt({ digits, again }) {
    startRecording(again ? "Once more, with these" : "Now a trial: say these digits", `${enrolled} is enrolled. A door will ask like this.`, digits);
  },
  verdict({ accepted, reason }) {
    if (accepted) finish("Recognised", `${enrolled} is enrolled, and passed the trial.`);
    else finish("Not recognised", `${enrolled} is enrolled, but the trial failed: ${inWords(reason)}. If that keeps happening, enrol again in a quieter place.`);
  },
  taken() {
    $("#replace-row").hidden = false;
    notify("Someone is enrolled under this name already. Choose another, or replace their enrolment.");
  },
  error: ({ message }) => notify(message),
  closed() {
    microphone.close();
    $("#start").disabled = false;
    if (enrolled && !$("#trial").hidden) return void ($("#trial").hidden = true);
    if (!$("#notice").textContent) notify("The connection to the daemon was lost.");
    if ($("#screen").hidden) $("#name").focus();
    else showScreen(enrolled ? "The trial stopped" : "The enrolment stopped", enrolled ? `${enrolled} is enrolled.` : "", { controls: ["restart"] });
  },
};

$("#details").onsubmit = async (event) => {
  event.preventDefault();
  $("#start").disabled = true;
  if (!(await openMicrophone())) return void ($("#start").disabled = false);
  socket = session.socket("enrol", handlers);
  socket.onopen = () =>
    socket.tell("begin", { name: $("#name").value, door: $("#source").value || null, replace: $("#replace").checked, consent: $("#consent").checked });
};
// Leave to replace one person must not carry over to another name.
$("#name").oninput = () => {
  $("#replace").checked = false;
  $("#replace-row").hidden = true;
};
$("#stop").onclick = () => {
  microphone.socket = null;
  socket.tell("stop");
};
$("#trial").onclick = async () => (await openMicrophone()) && socket.tell("trial");
microphone.onended = () => {
  microphone.close();
  socket?.tell("stop");
};

step(0);
const site = await session.start("site");
$("#consent-text").textContent = site.consent;
$("#source").append(...site.doors.map((door) => new Option(`Door: ${door}`, door)));
$("#name").focus();
