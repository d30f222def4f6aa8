// <episode-replay>: plays one candidate's recorded episode, or two in step, with their curves.

import { ask } from "./forms.js";

const ARRAYS = { F32: Float32Array, I32: Uint32Array, U8: Uint8Array };

/** A safetensors file as `{name: {shape, data}}`. */
function readTensors(buffer) {
  const start = 8 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(8, start)));
  const entries = Object.entries(header).map(([name, { dtype, shape, data_offsets: at }]) => {
    return [name, { shape, data: new ARRAYS[dtype](buffer.slice(start + at[0], start + at[1])) }];
  });
  return Object.fromEntries(entries);
}

async function record(candidateId) {
  for (;;) {
    const response = await ask(`/api/v1/candidates/${candidateId}/replay`, { method: "POST" });
    const { replay, tensors } = await response.json();
    if (replay) return { replay, tensors: readTensors(await (await ask(tensors)).arrayBuffer()) };
  }
}

/** The charts of the metric and of the reward's terms over one episode. */
function traces({ replay, tensors }, episode, seconds) {
  const x = Array.from({ length: episode.steps }, (_, step) => (step + 1) * replay.dt);
  const line = (label, track, column = 0) => {
    const { shape, data } = tensors[`${episode.name}.${track}`];
    const y = x.map((_, step) => data[step * (shape[1] ?? 1) + column]);
    return { label, look: "line", color: column, x, y };
  };
  const terms = replay.terms.map((name, column) => line(name, "terms", column));
  const chart = (series) => ({ x: "seconds", range: [0, seconds], series });
  return {
    metric: chart([line("metric", "metric")]),
    terms: chart(terms.length ? terms : [line("reward", "reward")]),
  };
}

class EpisodeReplay extends HTMLElement {
  #seconds = 0;
  #frame = 0;

  connectedCallback() {
    const part = (selector) => this.querySelector(selector);
    [this.button, this.slider] = [part("[data-play]"), part("input")];
    [this.speed, this.choice] = [part("[data-speed]"), part("[data-episode]")];
    this.button.onclick = () => this.#play(!this.#frame);
    this.slider.oninput = () => this.#stopAt(this.slider.valueAsNumber * this.dt);
    this.choice.onchange = () => this.#cue();
    this.addEventListener("choose", (event) => this.#stopAt(event.detail - this.dt));
    for (const button of this.querySelectorAll("[data-record]")) button.onclick = () => this.#load();
    if (this.hasAttribute("autostart") && !this.players) this.#load();
  }

  disconnectedCallback() {
    this.#play(false);
  }

  async #load() {
    this.#cover("Recording episodes…", false);
    try {
      const figures = [...this.querySelectorAll("[data-candidate]")];
      const [{ Viewer }, ...recordings] = await Promise.all([
        import("./viewer.js"),
        ...figures.map((figure) => record(figure.dataset.candidate)),
      ]);
      this.players = figures.map((figure, n) => {
        const viewer = new Viewer(figure.querySelector(".stage"), recordings[n]);
        return { ...recordings[n], figure, viewer };
      });
    } catch (problem) {
      return this.#cover(`No replay: ${problem.detail ?? problem.message}`, true);
    }
    const hadFocus = this.matches(":focus-within");
    for (const part of this.querySelectorAll(".cover, .transport, .traces")) {
      part.hidden = part.matches(".cover");
    }
    if (hadFocus) this.button.focus();
    this.#cue();
    this.#play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  #cover(message, offerButton) {
    for (const cover of this.querySelectorAll(".cover")) {
      const [button, status] = cover.children;
      Object.assign(status, { textContent: message, tabIndex: -1 });
      if (button === document.activeElement) status.focus();
      button.hidden = !offerButton;
    }
  }

  /** Go to the start of the chosen episode. */
  #cue() {
    const episodes = this.players.map(({ replay }) =>
      replay.episodes.find(({ name }) => name === this.choice.value),
    );
    this.dt = this.players[0].replay.dt;
    this.steps = Math.max(...episodes.map(({ steps }) => steps));
    this.slider.max = this.steps - 1;
    this.players.forEach((player, n) => {
      const { name, score, failure } = episodes[n];
      player.viewer.cue(episodes[n]);
      player.figure.querySelector("[data-outcome]").textContent =
        `${name === "worst" ? "Worst" : "Median"} of ${player.replay.sampled} episodes` +
        ` · score ${score.toFixed(3)}${failure ? ` · failed: ${failure}` : ""}`;
      for (const [trace, spec] of Object.entries(traces(player, episodes[n], this.steps * this.dt))) {
        this.querySelectorAll(`[data-trace="${trace}"]`)[n].show(spec);
      }
    });
    this.step = null;
    this.#seek(0);
  }

  #play(playing) {
    cancelAnimationFrame(this.#frame);
    this.button.textContent = playing ? "Pause" : "Play";
    if (playing && this.step === this.steps - 1) this.#seek(0);
    let before = null;
    const advance = (now) => {
      // A hidden tab gets no frames; do not skip ahead by the time it was away.
      const elapsed = Math.min(0.25, (now - (before ?? now)) / 1000);
      before = now;
      this.#seek(this.#seconds + elapsed * this.speed.value);
      if (this.step === this.steps - 1) this.#play(false);
      else this.#frame = requestAnimationFrame(advance);
    };
    this.#frame = playing ? requestAnimationFrame(advance) : 0;
  }

  #stopAt(seconds) {
    this.#play(false);
    this.#seek(seconds);
  }

  #seek(seconds) {
    this.#seconds = Math.max(0, seconds);
    const step = Math.min(this.steps - 1, Math.round(this.#seconds / this.dt));
    if (step === this.step) return;
    this.step = this.slider.value = step;
    this.querySelector("output").textContent = `${((step + 1) * this.dt).toFixed(2)} s`;
    for (const { viewer } of this.players) viewer.pose(step);
    for (const chart of this.querySelectorAll("line-chart")) chart.mark(step);
  }
}

customElements.define("episode-replay", EpisodeReplay);
