// The list pages: filters that live in the URL, playing search hits, editing checks, index status.

import { getElement, showNotice } from "../editor/dom.js";

const STATUS_INTERVAL_MILLISECONDS = 2000;
const FOCUS_KEY = "duologue:focus";
const UNIT_PLACEHOLDERS = { seconds: "seconds", clock: "seconds", ratio: "percent", count: "number" };

/** Go to the first page of this list with `entries` set in the query; an empty value is removed. */
function applyParameters(entries) {
  const url = new URL(location);
  for (const [name, value] of [...entries, ["page", ""]]) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  sessionStorage.setItem(FOCUS_KEY, document.activeElement.id);
  location.assign(url);
}

function bindFilterForm(form) {
  let isTyping = false;
  form.onsubmit = (event) => {
    event.preventDefault();
    applyParameters(new FormData(form));
  };
  form.onkeydown = () => (isTyping = true);
  form.onpointerdown = () => (isTyping = false);
  // A date input reports a change after each digit, so a typed date applies on Enter or on leaving it.
  form.onchange = ({ target }) => {
    if (target.type === "date" && isTyping) target.onblur = () => form.requestSubmit();
    else if (!("submitOnEnter" in target.dataset)) form.requestSubmit();
  };
}

function bindFilterDialog(dialog) {
  const form = dialog.querySelector("form");
  const { field, bound, value } = form.elements;
  const getUnit = () => field.selectedOptions[0].dataset.unit;
  field.onchange = () => {
    bound.hidden = !getUnit();
    Object.assign(value, { type: getUnit() ? "number" : "text", placeholder: UNIT_PLACEHOLDERS[getUnit()] ?? "value" });
  };
  field.onchange();
  form.onsubmit = (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    const limit = getUnit() === "ratio" ? String(value.value / 100) : value.value;
    applyParameters([[`${getUnit() ? bound.value : "column"}.${field.value}`, limit]]);
  };
  getElement("add-filter").onclick = () => dialog.showModal();
  const toggle = getElement("toggle-filters");
  toggle.onclick = () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true"));
}

function bindHitPlayback(audio) {
  let activeButton = null;
  const renderButton = (isPlaying) => {
    if (activeButton) activeButton.ariaLabel = activeButton.ariaLabel.replace(/^\w+/, isPlaying ? "Pause" : "Play");
  };
  audio.onplay = audio.onpause = () => renderButton(!audio.paused);
  audio.onerror = async () => {
    // The original file may be in a format that this browser lacks; the fallback is WAV.
    if (audio.src.includes("&native=1")) {
      audio.src = audio.src.replace("&native=1", "");
      return audio.play().catch(() => {});
    }
    renderButton(false);
    const body = await fetch(audio.src).then((response) => response.json()).catch(() => ({}));
    showNotice(`No audio: ${body.error ?? "it cannot be played"}.`).scrollIntoView({ block: "nearest" });
  };
  for (const button of document.querySelectorAll(".hit .play")) {
    button.onclick = () => {
      if (button === activeButton && !audio.paused && !audio.error) return audio.pause();
      renderButton(false);
      activeButton = button;
      audio.src = `/audio?key=${encodeURIComponent(button.dataset.key)}&native=1#t=${button.dataset.start}`;
      audio.play().catch(() => {});
    };
  }
}

function bindChecksEditor(textarea) {
  const [button, notice] = [getElement("save-checks"), getElement("checks-error")];
  textarea.oninput = () => (button.disabled = textarea.value === textarea.defaultValue);
  addEventListener("beforeunload", (event) => button.disabled || event.preventDefault());
  button.onclick = async () => {
    const body = JSON.stringify({ text: textarea.value, version: textarea.dataset.version });
    const { error, line } = await fetch("/api/checks", { method: "PUT", headers: { "Content-Type": "application/json" }, body })
      .then((response) => response.json())
      .catch(() => ({ error: "the server does not respond" }));
    if (!error) {
      button.disabled = true;
      return location.reload();
    }
    Object.assign(notice, { hidden: false, textContent: `Not saved: ${error.message ?? error}` });
    if (!line) return;
    const lines = textarea.value.split("\n");
    const end = lines.slice(0, line).join("\n").length;
    textarea.focus();
    textarea.setSelectionRange(end - (lines[line - 1]?.length ?? 0), end);
    textarea.scrollTop = ((line - 5) / lines.length) * textarea.scrollHeight;
  };
}

async function pollStatus() {
  const status = document.hidden ? null : await fetch("/api/status").then((response) => response.json()).catch(() => null);
  if (status) {
    const { progress, revision } = status;
    const [label, bar] = getElement("indexing").children;
    const isOutdated = String(revision) !== document.body.dataset.revision;
    getElement("indexing").hidden = !progress?.[1];
    if (progress?.[1]) {
      label.textContent = `Indexing ${progress[0].toLocaleString("en")} of ${progress[1].toLocaleString("en")}`;
      bar.value = progress[0] / progress[1];
    }
    getElement("refresh").hidden = !isOutdated;
    // These pages have no position that a reload would lose.
    if (isOutdated && (getElement("no-results") || (!progress && getElement("save-checks")?.disabled))) location.reload();
  }
  setTimeout(pollStatus, STATUS_INTERVAL_MILLISECONDS);
}

document.querySelectorAll("[data-submit-on-change]").forEach(bindFilterForm);
document.querySelectorAll("#filter-dialog").forEach(bindFilterDialog);
document.querySelectorAll("#hit-audio").forEach(bindHitPlayback);
document.querySelectorAll("#checks-text").forEach(bindChecksEditor);
getElement("refresh").onclick = () => location.reload();
getElement(sessionStorage.getItem(FOCUS_KEY) || "none")?.focus();
sessionStorage.removeItem(FOCUS_KEY);
if (document.body.dataset.revision) pollStatus();
