// The dialogs that import a table of people: one for the file, and one that shows what would change.

import { change, session } from "./console.js";
import { ask, field } from "./dialog.js";
import { element } from "./page.js";

const MAX_MEGABYTES = 4;
const COLUMNS = "Its columns are name, card, group, door, hours, from and until. Only the name is required, and a person may have several rows.";

export function askForTable(onimported) {
  ask({
    title: "Import a table",
    text: `Save the spreadsheet as CSV. ${COLUMNS}`,
    fields: [field("File", "file", { type: "file", required: true, accept: ".csv,.tsv,.txt" })],
    confirm: "Show what would change",
    async submit(given) {
      if (given.file.size > MAX_MEGABYTES << 20) throw new Error(`A table is ${MAX_MEGABYTES} MB at most; import it in parts.`);
      const file = await base64(given.file);
      showPlan(file, await session.request("table/import", { file }), onimported);
    },
  });
}

function showPlan(file, { summary, changes, notes, digest }, onimported) {
  if (!changes.length) return ask({ title: "Nothing to import", text: summary, confirm: "Close" });
  const list = Object.assign(element("div", "changes", changes.join("\n")), { tabIndex: 0, role: "region", ariaLabel: "Changes" });
  ask({
    title: "Import this?",
    text: summary,
    fields: [list, ...notes.map((note) => element("p", "quiet", note))],
    confirm: "Import",
    async submit() {
      await change("table/import", { file, digest }, { reload: false });
      await onimported();
    },
  });
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("The file cannot be read. If you have saved it again, choose it again."));
    reader.readAsDataURL(file);
  });
}
