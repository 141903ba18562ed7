// DOM and formatting helpers, shared by the editor and the review application.

export const getElement = (id) => document.getElementById(id);
export const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(value, maximum));
export const getColorProperty = (colorName) => `--${colorName.replace(" ", "-")}`;

export function setColor(node, colorName) {
  node.style.setProperty("--color", `var(${getColorProperty(colorName)})`);
}

/** String children become text nodes, so no word or name is ever parsed as markup. */
export function createElement(tag, { color, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (color) setColor(node, color);
  node.append(...children);
  return node;
}

/** Replace the children of `parent`; the focus moves to the new element with the same id. */
export function replaceChildren(parent, children) {
  const focusedId = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...children);
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}

export function formatTime(seconds, digitCount = 1) {
  const rounded = Number(seconds.toFixed(digitCount));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const remainder = (rounded % 60).toFixed(digitCount).padStart(digitCount ? digitCount + 3 : 2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${remainder}`;
}

/** Return the seconds in `[[h:]m:]s`, or NaN. */
export function parseTime(text) {
  if (!/^\s*(\d+:){0,2}\d+([.,]\d*)?\s*$/.test(text)) return NaN;
  return text.replace(",", ".").split(":").reduce((total, part) => total * 60 + Number(part), 0);
}

export function decodeBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** Show a modal question. Resolves to the key of the chosen entry of `choices`, or "" on cancel. */
export function askQuestion(title, message, choices) {
  const buttons = Object.entries(choices).map(([value, label], index) => (
    createElement("button", { value, className: index ? "" : "primary" }, label)
  ));
  const cancel = createElement("button", { value: "", autofocus: true }, "Cancel");
  const dialog = createElement("dialog", { className: "card", ariaLabel: title },
    createElement("h2", {}, title),
    createElement("p", {}, message),
    createElement("form", { method: "dialog", className: "row" }, ...buttons, cancel));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue);
  }));
}

/** Show `message` above the content, with a button for each entry of `actions`. */
export function showNotice(message, actions = {}) {
  const notice = createElement("div", { className: "notice row" }, createElement("span", {}, message));
  for (const [label, action] of Object.entries({ ...actions, Dismiss: null })) {
    const onclick = () => {
      notice.remove();
      action?.();
    };
    notice.append(createElement("button", { onclick }, label));
  }
  getElement("notices").append(notice);
  return notice;
}
