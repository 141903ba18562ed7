// Playback of the call, or of one speaker's turns. Without audio there is still a position.

import { clamp } from "./dom.js";

const TICK_MILLISECONDS = 16;
const SEEK_TOLERANCE_SECONDS = 0.02;

export class Player {
  #audio;
  #position = 0;
  #intervals = null;
  #timer = 0;

  /** `onChange` is called when the position changes, and when playback starts or stops. */
  constructor(audio, duration, isPlayable, onChange) {
    this.#audio = audio;
    Object.assign(this, { duration, isPlayable, onChange });
    for (const type of ["play", "pause", "seeked"]) audio.addEventListener(type, () => this.#tick());
    audio.addEventListener("loadedmetadata", () => (audio.currentTime = this.#position));
  }

  get time() { return this.#audio.readyState ? this.#audio.currentTime : this.#position; }
  get isPlaying() { return this.isPlayable && !this.#audio.paused; }
  set speed(speed) { this.#audio.playbackRate = speed; }

  /** Skip the audio outside these sorted intervals; null plays everything. */
  setIntervals(intervals) { this.#intervals = intervals; }

  seek(time) {
    this.#position = clamp(time, 0, this.duration);
    if (this.#audio.readyState) this.#audio.currentTime = this.#position;
    this.onChange();
  }

  /** Move by `seconds` of audible time, which excludes what `setIntervals` skips. */
  seekBy(seconds) {
    const time = this.time;
    if (!this.#intervals?.length) return this.seek(time + seconds);
    let offset = this.#intervals.reduce((sum, { start, end }) => sum + clamp(time, start, end) - start, seconds);
    for (const { start, end } of this.#intervals) {
      if (offset < end - start) return this.seek(start + Math.max(offset, 0));
      offset -= end - start;
    }
    this.seek(this.#intervals.at(-1).end);
  }

  play() {
    // The promise is rejected if a pause precedes the first sample, or if autoplay is blocked.
    if (this.isPlayable) this.#audio.play().catch(() => {});
  }

  toggle() {
    if (this.isPlaying) return this.#audio.pause();
    if (this.#intervals && !this.#findNextInterval()) this.seek(0);
    this.play();
  }

  #findNextInterval() {
    const time = this.time;
    return this.#intervals.find(({ end }) => end > time);
  }

  // Animation frames stop in a hidden tab, where skipping must continue, so this uses a timer.
  #tick() {
    clearTimeout(this.#timer);
    if (this.isPlaying && this.#intervals) {
      const interval = this.#findNextInterval();
      if (!interval) this.#audio.pause();
      else if (interval.start > this.time + SEEK_TOLERANCE_SECONDS) this.#audio.currentTime = interval.start;
    }
    if (this.isPlaying) this.#timer = setTimeout(() => this.#tick(), TICK_MILLISECONDS);
    this.onChange();
  }
}
