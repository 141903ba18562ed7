// Corrections as pure functions from one immutable annotation to the next.
//
// An annotation has `speakers`, `turns` sorted by start, and `wordTurns`: for each word of the
// transcript, the key of its turn. Keys are integers that survive edits; a turn's `speaker` is a key.

export const MIN_TURN_SECONDS = 0.05;
const OPPOSITE_ROLES = new Map([["agent", "customer"], ["customer", "agent"]]);

export const escapeField = (name) => name.replace(/[\s\x1c-\x1f\x85]/g, "_");
export const isName = (id) => !OPPOSITE_ROLES.has(id) && !/^speaker_\d+$/.test(id);
export const findSpeaker = ({ speakers }, key) => speakers.find((speaker) => speaker.key === key);
export const findTurn = ({ turns }, key) => turns.find((turn) => turn.key === key);
export const getNextKey = (items) => items.reduce((key, item) => Math.max(key, item.key + 1), 0);
const roundTime = (time) => Math.round(time * 1000) / 1000;
const getMidpoint = ({ start, end }) => (start + end) / 2;
const getDistance = ({ start, end }, time) => Math.max(start - time, time - end, 0);

/** Build the annotation of a result JSON. A null in `wordTurns` is filled in by time. */
export function createAnnotation(result, words, wordTurns) {
  const speakers = result.speakers.map((speaker, key) => ({ ...speaker, key, originalId: speaker.id }));
  const keys = new Map(speakers.map(({ id, key }) => [id, key]));
  const turns = result.turns.map((turn, key) => ({ ...turn, key, speaker: keys.get(turn.speaker) }));
  return assignWords({ speakers, turns, wordTurns: words.map((_, index) => wordTurns[index] ?? null) }, words);
}

function findNearestTurn(turns, time) {
  let nearest = null;
  for (const turn of turns) {
    if (!nearest || getDistance(turn, time) < getDistance(nearest, time)) nearest = turn;
    if (turn.start > time) break;
  }
  return nearest;
}

/** Give a turn to each word that has none, and move words into or out of the turn `changedKey`. */
export function assignWords(annotation, words, changedKey = null) {
  const turnsByKey = new Map(annotation.turns.map((turn) => [turn.key, turn]));
  const changed = turnsByKey.get(changedKey);
  const wordTurns = words.map((word, index) => {
    const [turn, time] = [turnsByKey.get(annotation.wordTurns[index]), getMidpoint(word)];
    if (turn && getDistance(turn, time) === 0) return turn.key;
    if (changed && getDistance(changed, time) === 0) return changed.key;
    if (turn && turn !== changed) return turn.key;
    return findNearestTurn(annotation.turns, time)?.key ?? null;
  });
  return { ...annotation, wordTurns };
}

/** Sort `turns` and merge those of one speaker that overlap; a merge retains `retainedKey`. */
function replaceTurns(annotation, turns, retainedKey = null) {
  const groups = [];
  const lastGroups = new Map();
  for (const turn of turns.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    const group = lastGroups.get(turn.speaker);
    if (group && turn.start < group.turn.end) {
      const key = turn.key === retainedKey ? turn.key : group.turn.key;
      group.turn = { ...group.turn, key, end: Math.max(group.turn.end, turn.end) };
      group.keys.push(turn.key);
    } else {
      groups.push({ turn, keys: [turn.key] });
      lastGroups.set(turn.speaker, groups.at(-1));
    }
  }
  const newKeys = new Map(groups.flatMap(({ turn, keys }) => keys.map((key) => [key, turn.key])));
  const wordTurns = annotation.wordTurns.map((key) => newKeys.get(key) ?? null);
  return { ...annotation, turns: groups.map(({ turn }) => turn), wordTurns };
}

function updateTurn(annotation, key, fields) {
  const turns = annotation.turns.map((turn) => (turn.key === key ? { ...turn, ...fields } : turn));
  return replaceTurns(annotation, turns, key);
}

/** Assign `turn` to the speaker `speakerKey`; an unused key adds a speaker. */
export function relabelTurn(annotation, turn, speakerKey) {
  if (turn.speaker === speakerKey) return annotation;
  return updateTurn(ensureSpeaker(annotation, speakerKey), turn.key, { speaker: speakerKey, confidence: 1 });
}

export function resizeTurn(annotation, words, turn, { start = turn.start, end = turn.end }) {
  const bounds = { start: roundTime(start), end: roundTime(end) };
  if (bounds.start === turn.start && bounds.end === turn.end) return annotation;
  return assignWords(updateTurn(annotation, turn.key, bounds), words, turn.key);
}

export const canSplit = (turn, time) => Math.min(time - turn.start, turn.end - time) >= MIN_TURN_SECONDS;

/** The part after `time` gets the next unused key. */
export function splitTurn(annotation, words, turn, time) {
  const second = { ...turn, key: getNextKey(annotation.turns), start: roundTime(time) };
  const turns = annotation.turns.flatMap((other) => (
    other.key === turn.key ? [{ ...turn, end: second.start }, second] : [other]
  ));
  const wordTurns = annotation.wordTurns.map((key, index) => (
    key === turn.key && getMidpoint(words[index]) >= time ? second.key : key
  ));
  return replaceTurns({ ...annotation, wordTurns }, turns);
}

/** Return the turn that follows `turn`, skipping back-channels inside it. */
export const findMergeTarget = ({ turns }, turn) => (
  turns.find(({ start, end }) => start >= turn.start && end > turn.end)
);

/** Extend `turn` over the following turn, whose speech and words go to the speaker of `turn`. */
export function mergeTurns(annotation, turn) {
  const next = findMergeTarget(annotation, turn);
  if (!next) return annotation;
  const turns = annotation.turns.filter((other) => other !== next);
  const wordTurns = annotation.wordTurns.map((key) => (key === next.key ? turn.key : key));
  return updateTurn({ ...annotation, turns, wordTurns }, turn.key, { end: next.end, confidence: 1 });
}

/** The new turn gets the next unused key. */
export function addTurn(annotation, words, speakerKey, start, end) {
  const key = getNextKey(annotation.turns);
  const turn = { key, start: roundTime(start), end: roundTime(end), speaker: speakerKey, confidence: 1 };
  const added = replaceTurns(ensureSpeaker(annotation, speakerKey), [...annotation.turns, turn], key);
  return assignWords(added, words, key);
}

/** The words of a deleted turn go to the nearest remaining turn. */
export function deleteTurn(annotation, words, turn) {
  return assignWords(replaceTurns(annotation, annotation.turns.filter(({ key }) => key !== turn.key)), words);
}

function ensureSpeaker(annotation, key) {
  if (findSpeaker(annotation, key)) return annotation;
  return replaceSpeakers(annotation, [...annotation.speakers, { key, id: null, role: null, role_evidence: null }]);
}

/** Names are retained; an unnamed speaker's id is the role if that is free, else `speaker_N`. */
function replaceSpeakers(annotation, speakers) {
  const isValid = ({ id, role }) => id !== null && (!OPPOSITE_ROLES.has(id) || id === role);
  const usedIds = new Set(speakers.filter(isValid).map(({ id }) => id));
  const identified = speakers.map((speaker) => {
    const isRoleFree = speaker.role && !usedIds.has(speaker.role);
    if (isValid(speaker) && (isName(speaker.id) || !isRoleFree)) return speaker;
    let number = 1;
    while (usedIds.has(`speaker_${number}`)) number++;
    const id = isRoleFree ? speaker.role : `speaker_${number}`;
    usedIds.add(id);
    return { ...speaker, id };
  });
  return { ...annotation, speakers: identified };
}

const withRole = (speaker, role) => (
  { ...speaker, role, role_evidence: role && "turns", role_confidence: role && 1 }
);

export function setRole(annotation, key, role) {
  const speakers = annotation.speakers.map((speaker) => (speaker.key === key ? withRole(speaker, role) : speaker));
  return replaceSpeakers(annotation, speakers);
}

export function swapRoles(annotation) {
  if (!annotation.speakers.some(({ role }) => role)) return annotation;
  return replaceSpeakers(annotation, annotation.speakers.map((speaker) => (
    speaker.role ? withRole(speaker, OPPOSITE_ROLES.get(speaker.role)) : speaker
  )));
}

/** Return `name` as a speaker id: trimmed, and in lower case if it is a role. */
export function normalizeName(name) {
  const id = name.trim().replace(/\s+/g, " ");
  return OPPOSITE_ROLES.has(id.toLowerCase()) ? id.toLowerCase() : id;
}

/** `id` must be unused. An empty `id` removes the name, and a role as `id` assigns that role. */
export function renameSpeaker(annotation, key, id) {
  return replaceSpeakers(annotation, annotation.speakers.map((speaker) => {
    if (speaker.key !== key) return speaker;
    return { ...(OPPOSITE_ROLES.has(id) ? withRole(speaker, id) : speaker), id: id || null };
  }));
}

export function mergeSpeakers(annotation, sourceKey, targetKey) {
  const turns = annotation.turns.map((turn) => (turn.speaker === sourceKey ? { ...turn, speaker: targetKey } : turn));
  const speakers = annotation.speakers.filter(({ key }) => key !== sourceKey);
  return replaceTurns(replaceSpeakers(annotation, speakers), turns);
}

/** Return the name of the speaker's color in the style sheet. */
export function getSpeakerColor({ speakers }, key) {
  const { role } = findSpeaker({ speakers }, key);
  return role && speakers.find((speaker) => speaker.role === role).key === key ? role : `other-${key % 4}`;
}
