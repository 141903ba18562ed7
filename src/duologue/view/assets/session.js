// The results being edited, with the undo history and the draft in the browser's storage.

import { assignWords, createAnnotation } from "./edits.js";

const MAX_HISTORY_LENGTH = 500;

export class Session {
  #undoStack = [];
  #redoStack = [];
  #storageKey;

  constructor({ results, draftKey, version = null }) {
    this.#storageKey = `duologue:draft:${draftKey}`;
    this.version = version;
    // A result without a transcript shows that of another result, assigned to its own turns.
    const sharedWords = results.find(({ document }) => document.words?.length);
    this.results = results.map((result) => {
      const { document, spaces } = result.document.words?.length ? result : sharedWords ?? result;
      const words = document.words ?? [];
      const annotation = createAnnotation(result.document, words, result.wordTurns);
      return { ...result, words, spaces, annotation, original: annotation, saved: annotation, measured: annotation };
    });
  }

  get canUndo() { return this.#undoStack.length > 0; }
  get canRedo() { return this.#redoStack.length > 0; }
  get unsavedResults() { return this.results.filter(({ annotation, saved }) => annotation !== saved); }

  /** Replace the annotation of `result`, as one step of the history. */
  commit(result, annotation) {
    if (annotation === result.annotation) return;
    this.#undoStack.push({ result, annotation: result.annotation });
    if (this.#undoStack.length > MAX_HISTORY_LENGTH) this.#undoStack.shift();
    this.#redoStack = [];
    result.annotation = annotation;
    this.writeDraft();
  }

  /** Both return the result that changed, if any. */
  undo() { return this.#restore(this.#undoStack, this.#redoStack); }
  redo() { return this.#restore(this.#redoStack, this.#undoStack); }

  #restore(source, target) {
    if (!source.length) return null;
    const { result, annotation } = source.pop();
    target.push({ result, annotation: result.annotation });
    result.annotation = annotation;
    this.writeDraft();
    return result;
  }

  markSaved(result, annotation) {
    result.saved = annotation;
    this.writeDraft();
  }

  /** Store the unsaved annotations, or remove the draft if there are none. It holds no words. */
  writeDraft() {
    const annotations = this.results.map(({ annotation, saved }) => (annotation === saved ? null : annotation));
    try {
      if (!annotations.some(Boolean)) localStorage.removeItem(this.#storageKey);
      else localStorage.setItem(this.#storageKey, JSON.stringify({ version: this.version, annotations }));
    } catch {
      // Storage is disabled or full; the warning on closing the tab still protects the edits.
    }
  }

  readDraft() {
    try {
      return JSON.parse(localStorage.getItem(this.#storageKey));
    } catch {
      return null;
    }
  }

  /** Apply `draft`. Its version is adopted, so that saving an outdated draft is a conflict. */
  restoreDraft({ version, annotations }) {
    const isOutdated = version !== this.version;
    this.version = version;
    this.results.forEach((result, index) => {
      const annotation = annotations[index];
      if (!annotation) return;
      const hasOtherWords = isOutdated && annotation.wordTurns.length !== result.words.length;
      this.commit(result, assignWords(hasOtherWords ? { ...annotation, wordTurns: [] } : annotation, result.words));
    });
  }

  discardEdits() {
    for (const result of this.results) this.commit(result, result.saved);
    this.writeDraft();
  }
}
