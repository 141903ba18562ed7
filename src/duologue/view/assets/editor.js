// The call editor: the selection, and the commands that connect the session to its views.

import { findErrors } from "./activity.js";
import { askQuestion, clamp, createElement, formatTime, getElement, replaceChildren, showNotice } from "./dom.js";
import * as edits from "./edits.js";
import { addGestures } from "./gestures.js";
import { SpeakerTable, createSpeakerButtons, renderErrors, renderFindings, renderScores, selectTab } from "./panels.js";
import { Player } from "./player.js";
import { downloadResults, uploadResult } from "./saving.js";
import { Session } from "./session.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const SEEK_ERROR_SECONDS = 0.005; // A browser may report a position just before the requested one.
const MAX_SELECTION_DISTANCE_SECONDS = 1.5; // In a pause, a turn stays selected this far from the playhead.
const NEW_TURN_SECONDS = 1;

export class Editor {
  #selectedKey = null;
  #soloKey = null; // the only speaker who is played
  #lastTime = 0;
  #matches = [];
  #errorIndex = -1;
  #isSaving = false;

  constructor(content, isPlayable) {
    this.content = content;
    this.session = new Session(content);
    this.result = this.session.results[1] ?? this.session.results[0]; // The first of several is the reference.
    this.hypothesis = this.result;
    this.player = new Player(getElement("audio"), content.duration, isPlayable, () => this.#updateTime());
    this.timeline = new Timeline(content, () => this.#renderFollowButton());
    this.transcript = new Transcript((time, turn) => this.playFrom(time, turn), () => this.#renderFollowButton());
    this.speakerTable = new SpeakerTable(
      (key, name) => this.#renameSpeaker(key, name),
      (key, role) => this.#commit(edits.setRole(this.annotation, key, role)),
    );
    addGestures(this.timeline, (hit) => this.#handleClick(hit), (...drag) => this.#handleDrag(...drag));
    if (this.isComparison) renderScores(this.session.results);
    this.#restoreDraft();
    this.#render();
  }

  get annotation() { return this.result.annotation; }
  get selectedTurn() { return edits.findTurn(this.annotation, this.#selectedKey); }
  get isComparison() { return this.session.results.length > 1; }
  get #time() { return this.player.time + SEEK_ERROR_SECONDS; }
  get #audibleTurns() { return this.annotation.turns.filter(({ speaker }) => (this.#soloKey ?? speaker) === speaker); }

  #restoreDraft() {
    const draft = this.session.readDraft();
    if (!draft) return;
    const message = draft.version === this.session.version
      ? "Your unsaved edits were restored."
      : "Your unsaved edits were restored, but the call was changed after you made them.";
    this.session.restoreDraft(draft);
    const discardDraft = () => {
      this.session.version = this.content.version ?? null;
      this.session.discardEdits();
      this.#render();
    };
    this.draftNotice = showNotice(message, { "Discard edits": discardDraft });
  }

  // Rendering

  #render() {
    const { results } = this.session;
    for (const result of results.slice(1)) result.errors = findErrors(results[0].annotation, result.annotation, result.score.mapping);
    this.timeline.setResults(results, this.result);
    this.transcript.setResult(this.result);
    this.speakerTable.render(this.result);
    renderFindings(this.result, (time) => this.playFrom(time));
    if (this.isComparison) this.#renderErrors();
    getElement("result").selectedIndex = results.indexOf(this.result);
    getElement("swap").disabled = !this.annotation.speakers.some(({ role }) => role);
    getElement("undo").disabled = !this.session.canUndo;
    getElement("redo").disabled = !this.session.canRedo;
    getElement("workspace").classList.toggle("stale", results.some(({ annotation, measured }) => annotation !== measured));
    this.#renderSaveState();
    this.setSolo(edits.findSpeaker(this.annotation, this.#soloKey) ? this.#soloKey : null);
    this.#select(this.selectedTurn);
    this.updateMatches();
    this.#updateTime();
  }

  #renderSaveState() {
    const isUnsaved = this.session.unsavedResults.length > 0;
    const wasSaved = this.session.results.some(({ saved, original }) => saved !== original);
    const label = this.#isSaving ? "Saving…" : isUnsaved ? "Unsaved" : wasSaved ? "Saved" : "";
    Object.assign(getElement("save-state"), { textContent: label, className: isUnsaved ? "unsaved" : "" });
    document.title = (isUnsaved ? "• " : "") + document.title.replace(/^• /, "");
    if (!isUnsaved) this.draftNotice?.remove();
  }

  #renderFollowButton() {
    getElement("follow").hidden = this.transcript.isFollowing && this.timeline.isFollowing;
  }

  #renderErrors() {
    this.sortedErrors = this.hypothesis.errors.toSorted((a, b) => b.end - b.start - (a.end - a.start));
    renderErrors(this.hypothesis.label, this.sortedErrors, this.#errorIndex, (index) => this.#showError(index));
  }

  #select(turn) {
    this.#selectedKey = turn?.key ?? null;
    this.timeline.setSelection(turn);
    this.transcript.setSelection(turn);
    for (const edge of ["start", "end"]) {
      Object.assign(getElement(`turn-${edge}`), { value: turn ? formatTime(turn[edge], 2) : "", disabled: !turn });
    }
    const { speakers } = this.annotation;
    const onclick = () => this.relabelTurn(speakers.length);
    const buttons = [
      ...createSpeakerButtons("assign", this.annotation, turn?.speaker, (key) => this.#assignSpeaker(key)),
      createElement("button", { id: "assign-new", title: "Assign the turn to a new speaker", onclick }, "+ new"),
    ];
    replaceChildren(getElement("assign"), buttons);
    for (const button of [...buttons, getElement("split"), getElement("merge"), getElement("delete")]) {
      button.ariaDisabled = String(!turn); // Unlike `disabled`, this retains the focus during playback.
    }
  }

  #updateTime() {
    const time = this.#time;
    getElement("clock").textContent = formatTime(this.player.time);
    getElement("play").ariaLabel = this.player.isPlaying ? "Pause" : "Play";
    if (time !== this.#lastTime && !document.activeElement?.matches("#turn-bounds input")) this.#selectAt(time);
    this.#lastTime = time;
    this.timeline.setTime(this.player.time);
    this.transcript.setTime(time);
  }

  /** The selection follows the playhead, so that an edit applies to the turn being heard. */
  #selectAt(time) {
    const selected = this.selectedTurn;
    const isWithin = (margin) => ({ start, end }) => start - margin <= time && time < end + margin;
    if (selected && isWithin(0)(selected)) return;
    const isNearby = selected && isWithin(MAX_SELECTION_DISTANCE_SECONDS)(selected);
    const turn = this.#audibleTurns.findLast(isWithin(0)) ?? (isNearby ? selected : undefined);
    if (turn !== selected) this.#select(turn);
  }

  // Navigation

  followPlayback() {
    this.timeline.isFollowing = true;
    this.transcript.resumeFollowing();
    this.#renderFollowButton();
    this.#updateTime();
  }

  seek(time, turn = null) {
    this.player.seek(time);
    if (turn) this.#select(turn);
    this.followPlayback();
  }

  seekBy(seconds) {
    this.player.seekBy(seconds);
    this.followPlayback();
  }

  playFrom(time, turn = null) {
    if (turn && turn.speaker !== this.#soloKey) this.setSolo(null);
    this.seek(time, turn);
    this.player.play();
  }

  showResult(result) {
    if (result === this.result) return;
    [this.result, this.#selectedKey, this.#soloKey, this.#lastTime] = [result, null, null, null];
    if (result.score && result !== this.hypothesis) [this.hypothesis, this.#errorIndex] = [result, -1];
    this.#render();
  }

  setSolo(key) {
    this.#soloKey = key;
    this.player.setIntervals(key === null ? null : this.#audibleTurns);
    const properties = { id: "solo-all", ariaPressed: String(key === null), onclick: () => this.setSolo(null) };
    replaceChildren(getElement("solo"), [
      createElement("button", properties, "everyone"),
      ...createSpeakerButtons("solo", this.annotation, key, (speakerKey) => this.setSolo(speakerKey)),
    ]);
  }

  cycleSolo() {
    const { speakers } = this.annotation;
    this.setSolo(speakers[speakers.findIndex(({ key }) => key === this.#soloKey) + 1]?.key ?? null);
  }

  stepTurn(step) {
    const [turns, time, selected] = [this.#audibleTurns, this.player.time, this.selectedTurn];
    let turn = step > 0 ? turns.find(({ start }) => start >= time) : turns.findLast(({ start }) => start < time);
    if (turns.includes(selected) && selected.start <= this.#time && time <= selected.end) turn = turns[turns.indexOf(selected) + step];
    if (turn) this.seek(turn.start, turn);
  }

  stepError(step) {
    const count = this.sortedErrors?.length;
    if (count) this.#showError((Math.max(this.#errorIndex, step > 0 ? -1 : 0) + step + count) % count);
  }

  #showError(index) {
    const { start, end } = this.sortedErrors[index];
    this.#errorIndex = index;
    this.showResult(this.hypothesis);
    this.setSolo(null);
    selectTab("errors");
    this.#renderErrors();
    getElement(`error-${index}`).scrollIntoView({ block: "nearest" });
    this.timeline.zoom(this.timeline.span / Math.max(20, 3 * (end - start)));
    this.timeline.pan((start + end - this.timeline.span) / 2);
    this.playFrom(start);
  }

  updateMatches() {
    const query = getElement("find-input").value;
    this.#matches = this.transcript.find(query);
    const count = this.#matches.length;
    getElement("find-count").textContent = query.trim() ? `${count} ${count === 1 ? "match" : "matches"}` : "";
    this.matchIndex = -1;
  }

  stepMatch(step) {
    const count = this.#matches.length;
    if (!count) return;
    this.matchIndex = (Math.max(this.matchIndex, step > 0 ? -1 : 0) + step + count) % count;
    getElement("find-count").textContent = `${this.matchIndex + 1} of ${count}`;
    const { time, turn } = this.#matches[this.matchIndex];
    this.playFrom(time, turn);
  }

  #handleClick({ time, row, interval }) {
    if (row?.result) this.showResult(row.result);
    this.playFrom(time, row?.result && interval);
  }

  // Editing

  #commit(annotation, selectedKey = this.#selectedKey) {
    this.session.commit(this.result, annotation);
    this.#selectedKey = selectedKey;
    // The next error in the list takes the index of the one that was just corrected.
    if (this.#errorIndex >= 0 && !this.#isErrorPresent()) this.#errorIndex--;
    this.#render();
  }

  #isErrorPresent() {
    const { start, end, kind } = this.sortedErrors[this.#errorIndex] ?? {};
    const errors = findErrors(this.session.results[0].annotation, this.hypothesis.annotation, this.hypothesis.score.mapping);
    return errors.some((error) => error.kind === kind && error.start === start && error.end === end);
  }

  #handleDrag(mode, { row, interval }, preview) {
    this.showResult(row.result);
    const { annotation, words } = this.result;
    if (mode === "resize") this.#commit(edits.resizeTurn(annotation, words, interval, preview), interval.key);
    if (mode === "relabel") this.#commit(edits.relabelTurn(annotation, interval, preview.row.speakerKey), interval.key);
    if (mode === "add") this.#insertTurn(row.speakerKey, preview.start, preview.end);
  }

  #assignSpeaker(key) {
    if (this.selectedTurn) this.#commit(edits.relabelTurn(this.annotation, this.selectedTurn, key));
  }

  /** Assign the selected turn to the speaker in lane `index`; one past the last adds a speaker. */
  relabelTurn(index) {
    const { speakers } = this.annotation;
    if (index <= speakers.length) this.#assignSpeaker(speakers[index]?.key ?? this.#getUnusedSpeakerKey());
  }

  #getUnusedSpeakerKey() { return edits.getNextKey([...this.result.original.speakers, ...this.annotation.speakers]); }

  /** Move the `edge`, "start" or "end", of `turn` to `time`, within the call. */
  setBoundary(edge, time, turn = this.selectedTurn) {
    if (!turn || Number.isNaN(time)) return this.#render();
    const bounded = edge === "start"
      ? clamp(time, 0, turn.end - edits.MIN_TURN_SECONDS)
      : clamp(time, turn.start + edits.MIN_TURN_SECONDS, this.content.duration);
    this.#commit(edits.resizeTurn(this.annotation, this.result.words, turn, { [edge]: bounded }), turn.key);
  }

  /** In a pause, this extends the next turn's start or the previous turn's end. */
  moveBoundaryToPlayhead(edge) {
    const { time } = this.player;
    const candidates = [this.selectedTurn ?? []].flat();
    const turn = edge === "start"
      ? [...candidates, ...this.#audibleTurns].find(({ end }) => end > time)
      : [...this.#audibleTurns, ...candidates].findLast(({ start }) => start < time);
    this.setBoundary(edge, time, turn ?? null);
  }

  splitTurn() {
    const [{ annotation, words }, turn] = [this.result, this.selectedTurn];
    if (!turn) return;
    let { time } = this.player;
    if (this.player.isPlaying) { // A key press lags the audio, so split before the word being heard.
      time = words.find(({ start, end }, index) => annotation.wordTurns[index] === turn.key && start <= time && time < end)?.start ?? time;
    }
    if (edits.canSplit(turn, time)) this.#commit(edits.splitTurn(annotation, words, turn, time), edits.getNextKey(annotation.turns));
  }

  mergeTurns() {
    if (this.selectedTurn) this.#commit(edits.mergeTurns(this.annotation, this.selectedTurn));
  }

  deleteTurn() {
    if (this.selectedTurn) this.#commit(edits.deleteTurn(this.annotation, this.result.words, this.selectedTurn), null);
  }

  /** Add a turn at the playhead for the first speaker who is silent there. */
  addTurn() {
    const { speakers, turns } = this.annotation;
    const start = clamp(this.player.time, 0, this.content.duration - NEW_TURN_SECONDS / 2);
    const findNextTurn = (key) => turns.find(({ speaker, end }) => speaker === key && end > start);
    const isSilent = ({ key }) => !(findNextTurn(key)?.start < start + edits.MIN_TURN_SECONDS);
    const key = speakers.find(isSilent)?.key ?? this.#getUnusedSpeakerKey();
    this.#insertTurn(key, start, Math.min(start + NEW_TURN_SECONDS, findNextTurn(key)?.start ?? Infinity, this.content.duration));
  }

  #insertTurn(speakerKey, start, end) {
    if (end - start < edits.MIN_TURN_SECONDS) return;
    const { annotation, words } = this.result;
    this.#commit(edits.addTurn(annotation, words, speakerKey, start, end), edits.getNextKey(annotation.turns));
  }

  swapRoles() { this.#commit(edits.swapRoles(this.annotation)); }

  async #renameSpeaker(key, name) {
    const id = edits.normalizeName(name);
    const getField = (text) => edits.escapeField(text).toLowerCase();
    const namesake = this.annotation.speakers.find((other) => other.key !== key && getField(other.id) === getField(id));
    if (!namesake) return this.#commit(edits.renameSpeaker(this.annotation, key, id));
    const message = `All turns of “${edits.findSpeaker(this.annotation, key).id}” would go to “${namesake.id}”.`;
    await new Promise(requestAnimationFrame); // The key that committed the name must not answer the dialog.
    const choice = await askQuestion("Merge the two speakers?", message, { merge: "Merge" });
    this.#commit(choice ? edits.mergeSpeakers(this.annotation, key, namesake.key) : this.annotation);
  }

  undo() { this.#showChange(this.session.undo()); }
  redo() { this.#showChange(this.session.redo()); }

  #showChange(result) {
    if (result) this.showResult(result);
    this.#render();
  }

  async download(format) {
    await downloadResults(this.session, this.result, this.content, format);
    this.#renderSaveState();
  }

  async save() {
    if (!this.content.saveUrl) return this.download("json");
    if (this.#isSaving || !this.session.unsavedResults.length) return;
    this.#isSaving = true;
    this.#renderSaveState();
    await uploadResult(this.session, this.content.saveUrl);
    this.#isSaving = false;
    this.#render();
  }
}
