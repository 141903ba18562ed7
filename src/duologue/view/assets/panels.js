// The side panels: speakers with their metrics, findings, and the errors of a comparison.

import { createElement, formatTime, getElement, replaceChildren, setColor } from "./dom.js";
import { findSpeaker, getSpeakerColor } from "./edits.js";

const MAX_LISTED_ERRORS = 200;

function createRow([heading, ...cells], tag = "td") {
  return createElement("tr", {}, createElement("th", {}, heading), ...cells.map((cell) => createElement(tag, {}, cell)));
}

/** Return a button for each speaker, with the speaker `pressedKey` pressed. */
export function createSpeakerButtons(idPrefix, annotation, pressedKey, onClick) {
  return annotation.speakers.map(({ key, id }) => createElement("button", {
    id: `${idPrefix}-${key}`,
    ariaPressed: String(key === pressedKey),
    color: getSpeakerColor(annotation, key),
    onclick: () => onClick(key),
  }, id));
}

export class SpeakerTable {
  #columnKeys = null;

  /** The callbacks get a speaker's key and the new name or role. */
  constructor(onRename, onRoleChange) { Object.assign(this, { onRename, onRoleChange }); }

  // The inputs are updated in place: a rename is committed while Tab is moving the focus.
  render({ annotation, measured, summary }) {
    const { speakers } = annotation;
    const columnKeys = String(speakers.map(({ key }) => key));
    if (columnKeys !== this.#columnKeys) {
      replaceChildren(getElement("speaker-fields"), [
        createRow(["Name", ...speakers.map(({ key }) => this.#createNameInput(key))]),
        createRow(["Role", ...speakers.map(({ key }) => this.#createRoleSelect(key))]),
      ]);
    }
    this.#columnKeys = columnKeys;
    for (const { key, id, role } of speakers) {
      const input = Object.assign(getElement(`name-${key}`), { value: id, committedValue: id, ariaLabel: `Name of ${id}` });
      setColor(input, getSpeakerColor(annotation, key));
      Object.assign(getElement(`role-${key}`), { value: role ?? "", ariaLabel: `Role of ${id}` });
    }
    const columns = speakers.map(({ key }) => summary.speakers.find(({ id }) => id === findSpeaker(measured, key)?.id));
    getElement("speaker-metrics").replaceChildren(...summary.metricNames.map((name, index) => (
      createRow([name, ...columns.map((column) => column?.values[index] ?? "–")])
    )));
    getElement("metrics").hidden = !speakers.length;
    getElement("totals").replaceChildren(...summary.totals.map(([name, value]) => (
      createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value))
    )));
  }

  #createNameInput(key) {
    const input = createElement("input", { id: `name-${key}`, size: 8, maxLength: 200, autocomplete: "off", spellcheck: false });
    input.onfocus = () => input.select();
    input.onchange = () => input.value !== input.committedValue && this.onRename(key, input.value);
    input.onkeydown = ({ key: pressedKey, isComposing }) => {
      if (isComposing) return;
      if (pressedKey === "Escape") input.value = input.committedValue;
      // Blurring commits; after the event, so that this Enter cannot also answer a dialog.
      if (pressedKey === "Enter") input.onkeyup = () => {
        input.onkeyup = null;
        input.blur();
      };
    };
    return input;
  }

  #createRoleSelect(key) {
    const onchange = ({ target }) => this.onRoleChange(key, target.value || null);
    const options = ["agent", "customer", ""].map((value) => createElement("option", { value }, value || "none"));
    return createElement("select", { id: `role-${key}`, onchange }, ...options);
  }
}

function createListItem({ id, start, label, detail = "", color, state = "" }, onClick) {
  const isLink = start !== null;
  const properties = { id, className: `item ${state}`, color, onclick: isLink ? onClick : null };
  return createElement("li", {}, createElement(isLink ? "button" : "div", properties,
    createElement("span", { className: "label" }, label),
    createElement("span", { className: "detail" }, detail),
    createElement("time", {}, isLink ? formatTime(start, 0) : "")));
}

/** List the warnings, checks and moments of a result; `onClick` gets the time of an entry. */
export function renderFindings({ summary }, onClick) {
  const sections = Map.groupBy(summary.findings.entries(), ([, { section }]) => section);
  const nodes = [...sections].flatMap(([section, entries]) => [
    createElement("h3", {}, section),
    createElement("ul", { className: "items" }, ...entries.map(([index, finding]) => (
      createListItem({ ...finding, id: `finding-${index}` }, () => onClick(finding.start))
    ))),
  ]);
  const placeholder = createElement("p", { className: "note" }, "No interruption, monologue, hold or dead air.");
  replaceChildren(getElement("findings"), nodes.length ? nodes : [placeholder]);
}

export function renderScores(results) {
  getElement("scores").replaceChildren(
    createRow(["", "missed", "false alarm", "confusion", "DER"], "th"),
    ...results.slice(1).map(({ label, score }) => createRow([label, ...score.figures])),
  );
}

/** List `errors`, which are sorted longest first; `onClick` gets an index into them. */
export function renderErrors(label, errors, currentIndex, onClick) {
  getElement("errors-title").textContent = `Errors of ${label}`;
  getElement("error-position").textContent = `${currentIndex < 0 ? "" : `${currentIndex + 1} of `}${errors.length}`;
  const listed = errors.slice(0, Math.max(MAX_LISTED_ERRORS, currentIndex + 1));
  replaceChildren(getElement("errors"), listed.map(({ start, end, kind }, index) => createListItem({
    id: `error-${index}`,
    start,
    label: kind,
    detail: `${(end - start).toFixed(2)} s`,
    color: kind,
    state: index === currentIndex ? "current" : "",
  }, () => onClick(index))));
}

/** Show the panel of the tab `name`. The transcript is a tab only on narrow screens. */
export function selectTab(name) {
  getElement("workspace").dataset.tab = name;
  for (const tab of getElement("tabs").children) {
    tab.ariaPressed = String(tab.value === name || (name === "transcript" && tab.value === tab.parentNode.dataset.panel));
  }
  if (name === "transcript") return;
  getElement("tabs").dataset.panel = name;
  for (const panel of document.querySelectorAll(".panel")) panel.hidden = panel.id !== `${name}-panel`;
}
