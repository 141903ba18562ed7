// Pointer and wheel input on the timeline.

import { clamp, formatTime } from "./dom.js";
import { MIN_TURN_SECONDS } from "./edits.js";

const DRAG_THRESHOLD_PIXELS = 4;

/** A touch resizes only the selected turn, and otherwise pans, so that scrolling never edits. */
function getDragMode({ row, interval, edge, isSelected }, pointerType) {
  if (edge && (isSelected || pointerType !== "touch")) return "resize";
  if (!row?.result || pointerType === "touch") return "pan";
  return interval ? "relabel" : "add";
}

function computePreview({ mode, hit }, { time, row }) {
  const { start, end } = hit.interval ?? {};
  if (mode === "add") return { row: hit.row, start: Math.min(hit.time, time), end: Math.max(hit.time, time) };
  if (mode === "relabel") return { row: row?.result === hit.row.result ? row : hit.row, start, end };
  if (hit.edge === "start") return { row: hit.row, start: clamp(time, 0, end - MIN_TURN_SECONDS), end };
  return { row: hit.row, start, end: Math.max(time, start + MIN_TURN_SECONDS) };
}

/** Call `onClick(hit)` after a click, and `onDrag(mode, hit, preview)` after an editing drag. */
export function addGestures(timeline, onClick, onDrag) {
  const { plot } = timeline;
  let drag = null;
  const cancelDrag = () => {
    drag = null;
    timeline.setPreview(null);
  };
  plot.onpointerdown = (event) => {
    if (event.button) return;
    const hit = timeline.hitTest(event);
    drag = { hit, mode: getDragMode(hit, event.pointerType), x: event.clientX, y: event.clientY, start: timeline.start };
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    const hit = timeline.hitTest(event);
    if (!drag) {
      const { row, interval } = hit;
      plot.dataset.mode = getDragMode(hit, event.pointerType);
      plot.title = interval ? `${interval.kind ?? row.label}, ${formatTime(interval.start)} to ${formatTime(interval.end)}` : "";
      return;
    }
    drag.hasMoved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > DRAG_THRESHOLD_PIXELS;
    if (!drag.hasMoved) return;
    if (drag.mode === "pan") timeline.pan(drag.start - ((event.clientX - drag.x) / timeline.width) * timeline.span);
    else timeline.setPreview((drag.preview = computePreview(drag, hit)));
  };
  plot.onpointerup = () => {
    const { mode, hit, preview, hasMoved } = drag ?? {};
    cancelDrag();
    if (preview) onDrag(mode, hit, preview);
    else if (hit && !hasMoved) onClick(hit);
  };
  plot.onpointercancel = cancelDrag;
  addEventListener("keydown", () => drag && cancelDrag());
  plot.addEventListener("wheel", (event) => {
    const deltaX = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
    if (event.ctrlKey || event.metaKey) { // Browsers report a touchpad pinch this way too.
      timeline.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), timeline.hitTest(event).time);
    } else if (event.shiftKey || Math.abs(deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(timeline.start + (deltaX / timeline.width) * timeline.span);
    } else return;
    event.preventDefault();
  }, { passive: false });
}
