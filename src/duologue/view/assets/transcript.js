// The list of turns with their words: it follows playback and can be searched.

import { createElement, formatTime, getElement, setColor } from "./dom.js";
import { findSpeaker, getSpeakerColor } from "./edits.js";

// Above this many turns, the browser skips the layout of those that are out of view.
const MAX_EAGER_TURNS = 300;

const normalizeText = (text) => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export class Transcript {
  isFollowing = true;
  #list = getElement("transcript");
  #rows = new Map(); // by turn key
  #result = null;
  #highlighted = new Map(); // class name to nodes
  #expectedScrollTop = 0;
  #time = 0;

  /** `onClick(time, turn)` reports a click; `onFollowChange`, that the user has scrolled. */
  constructor(onClick, onFollowChange) {
    this.onClick = onClick;
    this.#list.addEventListener("scroll", () => {
      if (!this.#hasUserScrolled()) return;
      this.isFollowing = false;
      onFollowChange();
    });
    new ResizeObserver(() => {
      this.#expectedScrollTop = this.#list.scrollTop;
      this.setTime(this.#time);
    }).observe(this.#list);
  }

  #hasUserScrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#list;
    // A list that becomes shorter, or is hidden, clamps its own scroll position.
    return Math.abs(scrollTop - Math.min(this.#expectedScrollTop, scrollHeight - clientHeight)) > 2;
  }

  resumeFollowing() {
    this.isFollowing = true;
    this.#expectedScrollTop = this.#list.scrollTop;
  }

  /** Show `result`, reusing the rows whose words have not changed. */
  setResult(result) {
    const { annotation, words } = result;
    const previousRows = result === this.#result ? this.#rows : new Map();
    const wordIndexes = Map.groupBy(words.keys(), (index) => annotation.wordTurns[index]);
    this.#result = result;
    this.#rows = new Map(annotation.turns.map((turn) => {
      const indexes = wordIndexes.get(turn.key) ?? [];
      const previous = previousRows.get(turn.key);
      const row = indexes.length && String(previous?.indexes) === String(indexes) ? previous : this.#createRow(turn, indexes);
      const [time, name] = row.node.children;
      row.turn = turn;
      time.textContent = formatTime(turn.start);
      name.textContent = findSpeaker(annotation, turn.speaker).id;
      setColor(row.node, getSpeakerColor(annotation, turn.speaker));
      return [turn.key, row];
    }));
    const nodes = new Set([...this.#rows.values()].map(({ node }) => node));
    for (const node of [...this.#list.children]) if (!nodes.has(node)) node.remove();
    let next = this.#list.firstChild;
    for (const node of nodes) {
      if (node === next) next = next.nextSibling;
      else this.#list.insertBefore(node, next);
    }
    this.#list.classList.toggle("long", nodes.size > MAX_EAGER_TURNS);
    getElement("transcript-title").textContent = !nodes.size ? "No speech" : words.length ? "Transcript" : "Turns";
    getElement("find").hidden = !words.length;
  }

  #createRow(turn, indexes) {
    const { words, spaces } = this.#result;
    const text = createElement("span");
    for (const index of indexes) {
      if (spaces[index] === "1") text.append(" ");
      text.append(createElement("span", { startTime: words[index].start }, words[index].word));
    }
    if (!indexes.length) text.append(createElement("i", {}, `${(turn.end - turn.start).toFixed(1)} s`));
    const onclick = ({ target }) => getSelection().isCollapsed && this.onClick(target.startTime ?? row.turn.start, row.turn);
    const node = createElement("li", { onclick }, createElement("time"), createElement("b"), text);
    const row = { node, indexes, wordNodes: indexes.length ? [...text.children] : [] };
    return row;
  }

  #highlight(className, nodes) {
    const current = new Set(nodes);
    for (const node of this.#highlighted.get(className) ?? []) if (!current.has(node)) node.classList.remove(className);
    for (const node of current) node.classList.toggle(className, true);
    this.#highlighted.set(className, current);
  }

  setSelection(turn) { this.#highlight("selected", turn ? [this.#rows.get(turn.key).node] : []); }

  /** Highlight the turns and words at `time`; while following, scroll them into view. */
  setTime(time) {
    this.#time = time;
    const rows = [...this.#rows.values()];
    const activeRows = rows.filter(({ turn }) => turn.start <= time && time < turn.end);
    const wordNodes = activeRows.flatMap((row) => row.wordNodes.findLast(({ startTime }) => startTime <= time) ?? []);
    this.#highlight("playing", activeRows.map(({ node }) => node));
    this.#highlight("spoken", wordNodes);
    const target = wordNodes.at(-1) ?? (activeRows.at(-1) ?? rows.find(({ turn }) => turn.start > time))?.node;
    if (target && this.isFollowing && !this.#hasUserScrolled()) this.#scrollTo(target);
  }

  // scrollIntoView would also scroll the ancestors, such as a notebook around the frame.
  #scrollTo(node) {
    const [box, viewport] = [node.getBoundingClientRect(), this.#list.getBoundingClientRect()];
    if (box.top >= viewport.top && Math.min(box.bottom, box.top + 24) <= viewport.bottom) return;
    this.#list.scrollTop += box.top - viewport.top - viewport.height / 4;
    this.#expectedScrollTop = this.#list.scrollTop;
  }

  /** Highlight and return the matches of `query`, ignoring case, accents, spaces and punctuation. */
  find(query) {
    const pattern = normalizeText(query);
    const matches = [];
    // One speaker's turns are searched as one text, so a phrase may span a pause.
    const rowsBySpeaker = Map.groupBy(pattern ? this.#rows.values() : [], ({ turn }) => turn.speaker);
    for (const rows of rowsBySpeaker.values()) {
      let text = "";
      const entries = []; // one for each character of `text`
      for (const { turn, wordNodes } of rows) {
        for (const node of wordNodes) {
          text += (node.normalizedText ??= normalizeText(node.textContent));
          const entry = { turn, node, offset: entries.length };
          while (entries.length < text.length) entries.push(entry);
        }
      }
      for (let offset = text.indexOf(pattern); offset >= 0; offset = text.indexOf(pattern, offset + 1)) {
        const { turn, node } = entries[offset];
        if (entries[offset].offset !== offset && /^[a-z]/.test(pattern)) continue; // It starts inside a word.
        const nodes = entries.slice(offset, offset + pattern.length).map((entry) => entry.node);
        matches.push({ time: node.startTime, turn, nodes });
      }
    }
    this.#highlight("match", matches.flatMap(({ nodes }) => nodes));
    return matches.sort((a, b) => a.time - b.time);
  }
}
