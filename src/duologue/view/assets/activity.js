// Who speaks when, in one annotation or in a hypothesis against its reference.

import { findSpeaker } from "./edits.js";

export const ERROR_KINDS = ["missed", "false alarm", "confusion"];

/** Return the intervals between turn boundaries, with the active speaker keys of each annotation. */
export function computeActivity(...annotations) {
  const events = annotations.flatMap(({ turns }, index) => turns.flatMap(({ start, end, speaker }) => [
    { time: start, index, speaker, step: 1 },
    { time: end, index, speaker, step: -1 },
  ])).sort((a, b) => a.time - b.time);
  const turnCounts = annotations.map(() => []);
  const intervals = [];
  events.forEach(({ time, index, speaker, step }, position) => {
    turnCounts[index][speaker] = (turnCounts[index][speaker] ?? 0) + step;
    const end = events[position + 1]?.time;
    if (!(end > time)) return;
    const active = turnCounts.map((counts) => counts.flatMap((count, key) => (count > 0 ? [key] : [])));
    intervals.push({ start: time, end, active });
  });
  return intervals;
}

/** Return the scorer's `mapping`, extended by overlap to the speakers that edits left unmapped. */
function completeMapping(mapping, reference, hypothesis, intervals) {
  const pairs = new Map([...mapping.entries()].filter(([referenceKey, hypothesisKey]) => (
    findSpeaker(reference, referenceKey) && findSpeaker(hypothesis, hypothesisKey)
  )));
  const overlaps = new Map();
  for (const { start, end, active: [referenceKeys, hypothesisKeys] } of intervals) {
    for (const pair of referenceKeys.flatMap((a) => hypothesisKeys.map((b) => `${a} ${b}`))) {
      overlaps.set(pair, (overlaps.get(pair) ?? 0) + end - start);
    }
  }
  for (const [pair] of [...overlaps].sort((a, b) => b[1] - a[1])) {
    const [referenceKey, hypothesisKey] = pair.split(" ").map(Number);
    if (!pairs.has(referenceKey) && ![...pairs.values()].includes(hypothesisKey)) pairs.set(referenceKey, hypothesisKey);
  }
  return pairs;
}

/** Return the intervals of each DER component, with no collar, in time order. */
export function findErrors(reference, hypothesis, mapping) {
  const intervals = computeActivity(reference, hypothesis);
  const pairs = completeMapping(mapping, reference, hypothesis, intervals);
  const errors = [];
  const lastErrors = {};
  for (const { start, end, active: [expected, actual] } of intervals) {
    const correctCount = expected.filter((key) => actual.includes(pairs.get(key))).length;
    const isPresent = {
      "missed": actual.length < expected.length,
      "false alarm": actual.length > expected.length,
      "confusion": correctCount < Math.min(expected.length, actual.length),
    };
    for (const kind of ERROR_KINDS.filter((name) => isPresent[name])) {
      if (lastErrors[kind]?.end === start) lastErrors[kind].end = end;
      else errors.push((lastErrors[kind] = { start, end, kind }));
    }
  }
  return errors.filter(({ start, end }) => end - start > 0.0005); // Shorter ones are rounding errors.
}
