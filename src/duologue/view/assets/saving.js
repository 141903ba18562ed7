// Corrections as result JSON or RTTM: downloaded by the offline page, or sent to `duologue review`.

import { askQuestion, createElement, showNotice } from "./dom.js";
import { escapeField, findSpeaker, isName } from "./edits.js";

/** A name from a call list describes the call and is retained; a speaker's name follows the role. */
function getAgentName({ annotation, agentName, original }) {
  const agent = annotation.speakers.find(({ role }) => role === "agent");
  const isSpeakerName = original.speakers.some(({ id }) => id === agentName);
  if (agent && isName(agent.id) && (isSpeakerName || agent.id !== agent.originalId)) return agent.id;
  return isSpeakerName ? null : agentName;
}

/** Return the corrected result JSON. Readers compute its metrics from the turns. */
export function buildDocument(result) {
  const { annotation, document } = result;
  const ids = new Map(annotation.speakers.map(({ key, id }) => [key, id]));
  const turnSpeakers = new Map(annotation.turns.map(({ key, speaker }) => [key, ids.get(speaker)]));
  const activeIds = new Set(turnSpeakers.values());
  const speakers = annotation.speakers.filter(({ id }, index) => activeIds.has(id) || (!activeIds.size && !index));
  const agentName = getAgentName(result);
  const agent = speakers.find(({ role }) => role === "agent");
  const corrected = {
    ...document,
    agent_name: agentName,
    speakers: speakers.map(({ key, originalId, ...speaker }) => ({ ...speaker, name: key === agent?.key ? agentName : null })),
    turns: annotation.turns.map(({ key, ...turn }) => ({ ...turn, speaker: turnSpeakers.get(key) })),
  };
  if (result.words.length) {
    corrected.words = result.words.map((word, index) => (
      { ...word, speaker: turnSpeakers.get(annotation.wordTurns[index]) ?? speakers[0]?.id ?? word.speaker }
    ));
  }
  return corrected;
}

function formatRttm({ annotation, document }, useRoles) {
  return annotation.turns.map(({ start, end, speaker }) => {
    const { id, role } = findSpeaker(annotation, speaker);
    const label = escapeField((useRoles && role) || id);
    const times = `${start.toFixed(3)} ${(end - start).toFixed(3)}`;
    return `SPEAKER ${escapeField(document.recording)} 1 ${times} <NA> <NA> ${label} <NA> <NA>\n`;
  }).join("");
}

function downloadText(fileName, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  createElement("a", { href, download: fileName }).click();
}

/** Download every corrected result as `format`, or else `activeResult`. */
export async function downloadResults(session, activeResult, { name, saveUrl }, format) {
  const isCorrected = ({ annotation, original }) => annotation !== original;
  const candidates = [session.unsavedResults, session.results.filter(isCorrected), [activeResult]];
  for (const result of candidates.find(({ length }) => length)) {
    let stem = name;
    if (session.results.length > 1) {
      stem += `.${result.label.replace(/\.(json|rttm)$/i, "").replace(/[/:\s]+/g, "-")}`;
      if (isCorrected(result)) stem += ".corrected";
    }
    const isLossy = format === "rttm" && result.annotation.speakers.some(({ id, role }) => role && id !== role);
    const labels = isLossy && await askQuestion(
      "Names or roles?",
      "RTTM has one label for each speaker. JSON stores both the name and the role.",
      { roles: "Write roles", names: "Write names" },
    );
    if (isLossy && !labels) return;
    const text = format === "rttm" ? formatRttm(result, labels === "roles") : JSON.stringify(buildDocument(result), null, 1);
    downloadText(`${stem}.${format}`, text);
    if (!saveUrl && !isLossy) session.markSaved(result, result.annotation);
  }
}

/** Store the corrections through `saveUrl`, and adopt the metrics and findings of the response. */
export async function uploadResult(session, saveUrl) {
  const [result] = session.results;
  const { annotation } = result;
  const { speakers, turns, words = null, agent_name } = buildDocument(result);
  const correction = { speakers, turns, agent_name, word_speakers: words?.map(({ speaker }) => speaker) };
  const send = (version) => fetch(saveUrl, {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ version, ...correction }),
  });
  try {
    let response = await send(session.version);
    while (response.status === 409) {
      const { version } = await response.json();
      const choice = await askQuestion(
        "This call was changed elsewhere",
        "Another tab or a new run saved this call after your edits began. Your edits are not saved yet.",
        { reload: "Discard mine and reload", overwrite: "Overwrite with mine" },
      );
      if (choice === "reload") {
        session.discardEdits();
        location.reload();
      }
      if (choice !== "overwrite") return;
      response = await send(version);
    }
    if (!response.ok) throw new Error((await response.json()).error);
    const { version, summary } = await response.json();
    session.version = version;
    Object.assign(result, { summary, measured: annotation });
    session.markSaved(result, annotation);
  } catch (error) {
    const cause = error instanceof TypeError ? "the server does not respond; start `duologue review` again" : error.message;
    showNotice(`Not saved: ${cause}. Your edits remain in this browser.`);
  }
}
