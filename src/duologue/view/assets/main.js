// Starts the editor, and binds its commands to the controls and the keyboard.

import { createElement, decodeBase64, getElement, parseTime, showNotice } from "./dom.js";
import { Editor } from "./editor.js";
import { selectTab } from "./panels.js";

const content = JSON.parse(getElement("content").textContent);
const audio = getElement("audio");
const embeddedMp3 = getElement("mp3");
if (embeddedMp3) audio.src = URL.createObjectURL(new Blob([decodeBase64(embeddedMp3.textContent)], { type: "audio/mpeg" }));
getElement("result").append(...content.results.map(({ label }) => createElement("option", {}, label)));

const editor = new Editor(content, Boolean(embeddedMp3 || audio.children.length));
const { player, session, timeline } = editor;

function focusSearch() {
  selectTab("transcript");
  getElement("find-input").select();
}

function stepResult() {
  const { results } = session;
  editor.showResult(results[(results.indexOf(editor.result) + 1) % results.length]);
}

const commands = {
  "play": () => player.toggle(),
  "follow": () => editor.followPlayback(),
  "zoom-in": () => timeline.zoom(2),
  "zoom-out": () => timeline.zoom(0.5),
  "zoom-fit": () => timeline.zoom(0),
  "split": () => editor.splitTurn(),
  "merge": () => editor.mergeTurns(),
  "add": () => editor.addTurn(),
  "delete": () => editor.deleteTurn(),
  "swap": () => editor.swapRoles(),
  "undo": () => editor.undo(),
  "redo": () => editor.redo(),
  "save": () => editor.save(),
  "download-json": () => editor.download("json"),
  "download-rttm": () => editor.download("rttm"),
  "next-match": () => editor.stepMatch(1),
  "previous-match": () => editor.stepMatch(-1),
  "next-error": () => editor.stepError(1),
  "previous-error": () => editor.stepError(-1),
};
for (const [id, command] of Object.entries(commands)) getElement(id)?.addEventListener("click", command);

const shortcuts = {
  " ": commands.play,
  "arrowleft": ({ shiftKey }) => editor.seekBy(shiftKey ? -0.1 : -5),
  "arrowright": ({ shiftKey }) => editor.seekBy(shiftKey ? 0.1 : 5),
  "arrowup": () => editor.stepTurn(-1),
  "arrowdown": () => editor.stepTurn(1),
  "p": () => editor.cycleSolo(),
  "f": commands.follow,
  "+": commands["zoom-in"],
  "=": commands["zoom-in"],
  "-": commands["zoom-out"],
  "0": commands["zoom-fit"],
  "[": () => editor.moveBoundaryToPlayhead("start"),
  "]": () => editor.moveBoundaryToPlayhead("end"),
  "c": commands.split,
  "m": commands.merge,
  "n": commands.add,
  "delete": commands.delete,
  "backspace": commands.delete,
  "x": commands.swap,
  "u": commands.undo,
  "s": commands.save,
  "e": ({ shiftKey }) => editor.stepError(shiftKey ? -1 : 1),
  "r": stepResult,
  "/": focusSearch,
  "?": () => getElement("shortcuts").togglePopover(),
};
for (let digit = 1; digit <= 9; digit++) shortcuts[digit] = () => editor.relabelTurn(digit - 1);

const controlShortcuts = {
  z: ({ shiftKey }) => (shiftKey ? editor.redo() : editor.undo()),
  y: commands.redo,
  s: commands.save,
  f: focusSearch,
};

addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  const key = event.key?.toLowerCase();
  const isAltGraph = event.getModifierState?.("AltGraph"); // Some layouts type brackets with it.
  const hasControl = (event.ctrlKey || event.metaKey) && !isAltGraph;
  const field = event.target.closest?.("input, select");
  if (field && (key === "escape" || (hasControl && key === "s"))) field.blur();
  else if (field && !(key === " " && field.matches("select, [type=range]"))) return;
  const command = (hasControl ? controlShortcuts : shortcuts)[key];
  if (!command || (event.altKey && !isAltGraph && !"[]".includes(key))) return;
  event.preventDefault();
  command(event);
});
// Space plays even when a button has the focus, and a button is activated on key release.
addEventListener("keyup", (event) => event.key === " " && event.target.matches("button:not(dialog *)") && event.preventDefault());
addEventListener("beforeunload", (event) => session.unsavedResults.length && event.preventDefault());
// Another tab on the same call may have replaced this tab's draft.
addEventListener("pagehide", () => session.unsavedResults.length && session.writeDraft());

for (const edge of ["start", "end"]) {
  const input = getElement(`turn-${edge}`);
  input.onchange = () => editor.setBoundary(edge, parseTime(input.value));
  input.onkeydown = (event) => {
    const step = { ArrowUp: 0.05, ArrowDown: -0.05 }[event.key];
    if (event.key === "Escape") editor.setBoundary(edge, NaN);
    if (!step) return;
    event.preventDefault();
    editor.setBoundary(edge, editor.selectedTurn[edge] + step);
  };
}
getElement("find-input").oninput = () => editor.updateMatches();
getElement("find-input").onkeydown = ({ key, shiftKey, isComposing }) => {
  if (key === "Enter" && !isComposing) editor.stepMatch(shiftKey ? -1 : 1);
};
getElement("speed").onchange = ({ target }) => (player.speed = Number(target.value));
getElement("result").onchange = ({ target }) => editor.showResult(session.results[target.selectedIndex]);
for (const tab of getElement("tabs").children) {
  tab.onclick = () => {
    selectTab(tab.value);
    if (tab.value === "transcript") editor.followPlayback();
  };
}
selectTab(getElement("tabs").dataset.panel);
selectTab("transcript");

if (content.peaks) timeline.setPeaks(decodeBase64(content.peaks));
if (content.query) {
  getElement("find-input").value = content.query;
  editor.updateMatches();
}
if (content.startTime !== undefined) editor.playFrom(content.startTime);
if (content.peaksUrl) {
  const response = await fetch(content.peaksUrl);
  if (response.ok) timeline.setPeaks(new Uint8Array(await response.arrayBuffer()));
  else showNotice((await response.json()).error);
}
