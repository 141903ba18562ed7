// The waveform and the speaker lanes. Only the visible range is drawn, so call length is irrelevant.

import { ERROR_KINDS, computeActivity } from "./activity.js";
import { clamp, createElement, formatTime, getColorProperty, getElement } from "./dom.js";
import { getSpeakerColor } from "./edits.js";

// In pixels. Rows shrink from their maximum until all of them fit.
const MAX_ROW_HEIGHTS = { ruler: 20, waveform: 84, heading: 22, speaker: 28, errors: 20 };
const MIN_ROW_HEIGHTS = { ruler: 18, waveform: 30, heading: 16, speaker: 15, errors: 14 };
const MAX_VIEWPORT_FRACTION = 0.34;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 28800];
const MIN_VISIBLE_SECONDS = 2;

export class Timeline {
  plot = getElement("plot");
  start = 0;
  isFollowing = true;
  #context = getElement("timeline").getContext("2d");
  #peaks = new Uint8Array();
  #rows = [];
  #time = 0;
  #selection = null;
  #preview = null;

  /** `onFollowChange` is called when scrolling starts or stops following the playhead. */
  constructor({ duration, peaksPerSecond }, onFollowChange) {
    Object.assign(this, { duration, peaksPerSecond, onFollowChange, span: duration || 1 });
    new ResizeObserver(() => this.draw()).observe(this.plot);
    addEventListener("resize", () => this.#layOutRows());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    getElement("scroll").oninput = ({ target }) => this.pan(target.value * (duration - this.span));
  }

  setPeaks(peaks) {
    this.#peaks = peaks;
    this.draw();
  }

  /** Build the lanes of all `results`; the waveform takes the colors of `activeResult`. */
  setResults(results, activeResult) {
    const { annotation, summary } = activeResult;
    this.speech = computeActivity(annotation).flatMap(({ start, end, active: [keys] }) => (
      keys.length ? [{ start, end, kind: keys.length > 1 ? "overlap" : getSpeakerColor(annotation, keys[0]) }] : []
    ));
    this.marks = [...summary.marks, ...this.speech.filter(({ kind }) => kind === "overlap")];
    this.#rows = [{ type: "ruler" }, { type: "waveform" }];
    for (const result of results) {
      if (results.length > 1) {
        const suffix = result.score ? `DER ${result.score.figures.at(-1)}` : "reference";
        this.#rows.push({ type: "heading", label: `${result.label} · ${suffix}`, isActive: result === activeResult });
      }
      for (const { key, id } of result.annotation.speakers) {
        const intervals = result.annotation.turns.filter(({ speaker }) => speaker === key);
        const color = getSpeakerColor(result.annotation, key);
        this.#rows.push({ type: "speaker", label: id, color, intervals, result, speakerKey: key });
      }
      if (result.score) this.#rows.push({ type: "errors", label: "errors", intervals: result.errors });
    }
    const kinds = new Set([...this.marks.map(({ kind }) => kind), ...(results.length > 1 ? ERROR_KINDS : [])]);
    getElement("legend").replaceChildren(...[...kinds].map((kind) => createElement("span", { color: kind }, kind)));
    this.#layOutRows();
  }

  #layOutRows() {
    const sumHeights = (heights) => this.#rows.reduce((sum, { type }) => sum + heights[type], 0);
    const [minimum, maximum] = [sumHeights(MIN_ROW_HEIGHTS), sumHeights(MAX_ROW_HEIGHTS)];
    const scale = clamp((innerHeight * MAX_VIEWPORT_FRACTION - minimum) / (maximum - minimum), 0, 1);
    this.height = 0;
    for (const row of this.#rows) {
      row.top = this.height;
      row.height = Math.floor(MIN_ROW_HEIGHTS[row.type] * (1 - scale) + MAX_ROW_HEIGHTS[row.type] * scale);
      this.height += row.height;
    }
    getElement("lanes").replaceChildren(...this.#rows.map(({ type, label = "", color, height, isActive }) => {
      const lane = createElement("div", { className: isActive ? `${type} active` : type, title: label, color }, label);
      lane.style.height = lane.style.lineHeight = `${height}px`;
      return lane;
    }));
    this.draw();
  }

  setSelection(turn) {
    this.#selection = turn;
    this.draw();
  }

  /** Outline `{row, start, end}`, the outcome of a drag in progress; null removes the outline. */
  setPreview(preview) {
    this.#preview = preview;
    this.draw();
  }

  #isVisible(time) { return time >= this.start && time <= this.start + this.span; }

  setTime(time) {
    this.#time = time;
    if (this.isFollowing && !this.#preview && !this.#isVisible(time)) this.#setStart(time - this.span / 10);
    this.#positionPlayhead();
  }

  /** Scroll on the user's behalf. With the playhead out of view, following stops. */
  pan(start) {
    this.#setStart(start);
    this.isFollowing = this.#isVisible(this.#time);
    this.onFollowChange();
  }

  /** A `factor` of 0 shows the whole call. */
  zoom(factor, anchorTime = clamp(this.#time, this.start, this.start + this.span)) {
    const fraction = (anchorTime - this.start) / this.span;
    this.span = Math.min(Math.max(this.span / factor, MIN_VISIBLE_SECONDS), this.duration || 1);
    this.pan(anchorTime - fraction * this.span);
  }

  #setStart(start) {
    this.start = clamp(start, 0, this.duration - this.span);
    this.draw();
  }

  #getX(time) { return ((time - this.start) / this.span) * this.width; }

  /** Return the time, row and interval under a pointer, and the interval's `edge` if it is near. */
  hitTest({ clientX, clientY, pointerType }) {
    const box = this.plot.getBoundingClientRect();
    const time = clamp(this.start + ((clientX - box.left) / box.width) * this.span, 0, this.duration);
    const row = this.#rows.findLast(({ top }) => top <= clientY - box.top);
    const tolerance = ((pointerType === "touch" ? 14 : 5) * this.span) / box.width;
    const isWithin = (margin) => ({ start, end }) => start - margin <= time && time <= end + margin;
    const intervals = row?.intervals ?? this.marks;
    const interval = intervals.findLast(isWithin(0)) ?? intervals.find(isWithin(tolerance));
    if (!interval || !row?.result) return { time, row, interval };
    const inset = Math.min(tolerance, (interval.end - interval.start) / 3);
    const edge = (time <= interval.start + inset && "start") || (time >= interval.end - inset && "end");
    return { time, row, interval, edge, isSelected: interval === this.#selection };
  }

  draw() {
    const context = this.#context;
    const style = getComputedStyle(this.plot);
    const colors = {};
    const setColor = (name) => {
      colors[name] ??= style.getPropertyValue(getColorProperty(name));
      context.fillStyle = context.strokeStyle = colors[name];
    };
    this.width = this.plot.clientWidth;
    context.canvas.style.height = `${this.height}px`;
    context.canvas.width = this.width * devicePixelRatio;
    context.canvas.height = this.height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    for (const row of this.#rows) {
      if (row.type === "ruler") this.#drawRuler(row, setColor);
      if (row.type === "waveform") this.#drawWaveform(row, setColor);
      if (row.intervals) this.#drawLane(row, setColor);
    }
    this.#positionPlayhead();
    const hiddenSeconds = this.duration - this.span;
    const scrollbar = getElement("scroll");
    scrollbar.disabled = getElement("zoom-out").disabled = getElement("zoom-fit").disabled = hiddenSeconds <= 0;
    scrollbar.value = hiddenSeconds > 0 ? this.start / hiddenSeconds : 0;
    scrollbar.style.setProperty("--thumb-width", `${Math.max(24, (this.span / this.duration) * this.width)}px`);
    getElement("zoom-in").disabled = this.span <= MIN_VISIBLE_SECONDS;
  }

  #positionPlayhead() { getElement("playhead").style.transform = `translateX(${this.#getX(this.#time)}px)`; }

  /** Yield each visible interval with its left edge and width in pixels. */
  *#iterateBoxes(intervals) {
    for (const interval of intervals) {
      if (interval.end < this.start || interval.start > this.start + this.span) continue;
      const left = Math.max(this.#getX(interval.start), -8);
      yield [interval, left, Math.min(this.#getX(interval.end), this.width + 8) - left];
    }
  }

  #drawRuler({ height }, setColor) {
    const context = this.#context;
    const step = TICK_SECONDS.find((seconds) => (seconds / this.span) * this.width >= 64) ?? TICK_SECONDS.at(-1);
    context.font = `11px ${getComputedStyle(this.plot).fontFamily}`;
    for (let tick = Math.floor(this.start / step); tick * step < this.start + this.span; tick++) {
      const x = Math.round(this.#getX(tick * step));
      const label = formatTime(tick * step, step < 1 ? 1 : 0);
      setColor("border");
      context.fillRect(x, 4, 1, height + this.#rows[1].height - 8);
      setColor("muted");
      if (x + 4 + context.measureText(label).width < this.width) context.fillText(label, x + 4, 13);
    }
  }

  #drawWaveform({ top, height }, setColor) {
    const context = this.#context;
    for (const [{ kind }, left, width] of this.#iterateBoxes(this.marks)) {
      setColor(kind);
      context.globalAlpha = 0.16;
      context.fillRect(left, top, width, height - 3);
      context.globalAlpha = 1;
      context.fillRect(left, top, Math.max(width, 0.5), 3);
    }
    const secondsPerPixel = this.span / this.width;
    let speechIndex = 0;
    for (let x = 0; x < this.width; x++) {
      const [start, end] = [this.start + x * secondsPerPixel, this.start + (x + 1) * secondsPerPixel];
      const lastFrame = Math.min(Math.ceil(end * this.peaksPerSecond), this.#peaks.length);
      let peak = 0;
      for (let frame = Math.floor(start * this.peaksPerSecond); frame < lastFrame; frame++) {
        peak = Math.max(peak, this.#peaks[frame]);
      }
      // A pixel column takes the color of the speaker with the most speech in it.
      while (this.speech[speechIndex]?.end <= start) speechIndex++;
      let [color, maxSeconds] = ["silence", 0];
      for (let index = speechIndex; this.speech[index]?.start < end; index++) {
        const seconds = Math.min(this.speech[index].end, end) - Math.max(this.speech[index].start, start);
        if (seconds > maxSeconds) [color, maxSeconds] = [this.speech[index].kind, seconds];
      }
      const barHeight = Math.max(1, (peak / 255) * (height - 8));
      setColor(color);
      context.fillRect(x, top + (height - barHeight) / 2, 1, barHeight);
    }
  }

  #drawLane(row, setColor) {
    const context = this.#context;
    const padding = row.height > 20 ? 3 : 2;
    const [top, height] = [row.top + padding, row.height - 2 * padding];
    const traceBox = (left, width, outset = 0) => {
      context.beginPath();
      context.roundRect(left - outset, top - outset, width + 2 * outset, height + 2 * outset, row.color ? 3 : 0);
    };
    setColor("track");
    traceBox(0, this.width);
    context.fill();
    for (const [interval, left, width] of this.#iterateBoxes(row.intervals)) {
      setColor(interval.kind ?? row.color);
      context.globalAlpha = 0.35 + 0.65 * (interval.confidence ?? 1);
      traceBox(left, width > 4 && row.color ? width - 1 : Math.max(width, 0.25)); // The gap shows a split.
      context.fill();
    }
    context.globalAlpha = 1;
    const preview = this.#preview?.row === row && this.#preview;
    const outlined = preview || (!this.#preview && row.intervals.includes(this.#selection) && this.#selection);
    for (const [, left, width] of this.#iterateBoxes(outlined ? [outlined] : [])) {
      setColor("text");
      context.lineWidth = 1.5;
      traceBox(left, width, 1);
      context.stroke();
      if (width < 16) continue;
      setColor("surface");
      for (const x of [left + 2, left + width - 5]) context.fillRect(x, top + height / 4, 2, height / 2);
    }
  }
}
