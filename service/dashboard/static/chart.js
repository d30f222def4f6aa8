// <line-chart spec="…">: draws what charts.py describes, and keeps its zoom when the data changes.
// It imports nothing, because the report inlines it after uPlot.

const LOOKS = {
  line: { width: 1.6 },
  strong: { width: 2.4 },
  thin: { width: 1, alpha: 0.55 },
  faint: { width: 1.2, alpha: 0.4 },
  steps: { width: 2, paths: uPlot.paths.stepped({ align: 1 }) },
  dots: { paths: () => null },
  rings: { paths: () => null },
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const hue = (series) => (series.look === "rings" ? "--quiet" : `--hue-${series.color % 8}`);
const short = (x) =>
  x && Math.abs(x) < 1e-4 ? x.toExponential(1) : compact.format(x + 0).replace("K", "k");
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));

function add(parent, tag, className = "", text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

class LineChart extends HTMLElement {
  static observedAttributes = ["spec"];
  #zoom = null;
  #picked = null;
  #resizes = new ResizeObserver(() => this.draw());

  connectedCallback() {
    this.box ??= add(this, "div", "plot");
    this.legend ??= add(this, "div", "legend");
    this.box.tabIndex = 0;
    this.box.onkeydown = (event) => this.#press(event);
    this.box.onblur = () => this.#pick(null);
    this.#resizes.observe(this.box);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.plot?.destroy();
    this.plot = null;
  }

  attributeChangedCallback(_name, _old, text) {
    this.show(JSON.parse(text));
  }

  show(spec) {
    this.spec = spec;
    this.series = spec.series.filter((series) => series.x.length);
    // Redrawing would end a drag, so it waits for the button.
    if (this.matches(":active")) addEventListener("click", () => this.draw(), { once: true });
    else this.draw();
  }

  draw() {
    if (!this.spec || !this.box?.clientWidth) return;
    const { spec, series } = this;
    const data = series.length ? uPlot.join(series.map(({ x, y }) => [x, y])) : [[]];
    this.whole = spec.range ?? [0, data[0].at(-1) || 1];
    const font = `11px ${theme("--sans")}`;
    const axis = { font, stroke: theme("--quiet"), ticks: { show: false }, gap: 3 };
    const rounds = spec.x === "round";
    const options = {
      width: this.box.clientWidth,
      height: this.box.clientHeight,
      padding: [10, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 6 } },
      scales: {
        x: { time: false, range: () => this.#zoom ?? this.whole },
        y: { range: (_plot, low, high) => this.#heights(low, high) },
      },
      axes: [
        {
          ...axis,
          ...(rounds && { incrs: [1, 2, 5, 10, 20] }),
          size: 24,
          space: 70,
          grid: { show: false },
          values: (_plot, ticks) => ticks.map((x) => this.#place(x)),
        },
        {
          ...axis,
          size: 48,
          space: 28,
          grid: { stroke: theme("--rule"), width: 1 },
          values: (_plot, ticks) => ticks.map(short),
        },
      ],
      series: [{}, ...series.map((one) => this.#style(one))],
      hooks: {
        draw: [(plot) => this.#drawLevel(plot)],
        setSelect: [(plot) => this.#zoomToSelection(plot)],
      },
    };
    this.plot?.destroy();
    this.plot = new uPlot(options, data, this.box);
    this.#decorate(this.plot.over);
    // uPlot lays a new chart out in a microtask.
    queueMicrotask(() => this.#pick(this.#picked));
  }

  /** Draw a line at one point's x, and put each series' value there in the legend. */
  mark(index) {
    this.marked = index;
    if (!this.plot || !this.series.length) return;
    const at = Math.min(index, this.series[0].x.length - 1);
    const [from, to] = this.#zoom ?? this.whole;
    const fraction = (this.series[0].x[at] - from) / (to - from);
    this.playhead.hidden = fraction < 0 || fraction > 1;
    this.playhead.style.left = `${100 * fraction}%`;
    this.readings.forEach((reading, n) => (reading.textContent = short(this.series[n].y[at])));
  }

  #style(series) {
    const stroke = theme(hue(series));
    const dotted = ["dots", "rings"].includes(series.look);
    const size = series.x.length > 100 ? 5 : 8;
    const fill = series.look === "rings" ? theme("--card") : stroke;
    const points = { show: dotted || series.x.length === 1, size, width: 1.4, fill };
    return { ...LOOKS[series.look], stroke, points, spanGaps: true };
  }

  #heights(low, high) {
    const known = [low ?? 0, high ?? 1, this.spec.level?.y].filter(Number.isFinite);
    const [bottom, top] = [Math.min(...known), Math.max(...known)];
    if (bottom === 0 && top === 0) return [-0.05, 1];
    const margin = 0.07 * (top - bottom || Math.abs(top));
    return [bottom - margin, top + margin];
  }

  #place(x) {
    if (this.spec.x === "round") return Math.round(x) ? `Round ${Math.round(x)}` : "Yours";
    return this.spec.x === "seconds" ? `${short(x)} s` : short(x);
  }

  #drawLevel({ ctx, bbox, valToPos }) {
    if (!this.spec.level) return;
    const y = valToPos(this.spec.level.y, "y", true);
    ctx.save();
    Object.assign(ctx, { strokeStyle: theme("--quiet"), lineWidth: 1.3 * devicePixelRatio });
    ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.restore();
  }

  #decorate(over) {
    for (const part of ["playhead", "spot", "tip"]) {
      this[part] = Object.assign(add(over, "div", part), { hidden: true });
    }
    this.tip.role = "status";
    over.onpointermove = (event) => this.#pick(this.#nearest(event.offsetX, event.offsetY));
    over.onpointerleave = () => this.#pick(null);
    over.ondblclick = () => this.#zoomTo(null);
    over.onclick = (event) => {
      const [link, x] = [this.#link(), this.plot.posToVal(event.offsetX, "x")];
      // On a zoomed chart, a click may be the first half of the double-click that undoes it.
      clearTimeout(this.clicked);
      const delay = this.#zoom ? 400 : 0;
      if (event.detail < 2) this.clicked = setTimeout(() => this.#choose(link, x), delay);
    };

    const entry = (label, look, color) => {
      const item = add(this.legend, "span");
      add(item, "i", look).style.color = `var(${color})`;
      item.append(label);
      return add(item, "b");
    };
    this.legend.replaceChildren();
    const named = new Map(this.series.map((series) => [series.label, series]));
    const listed = this.spec.legend === false ? [] : [...named.values()];
    this.readings = listed.map((series) => entry(series.label, series.look, hue(series)));
    const { level } = this.spec;
    if (level) entry(level.label, "level", "--quiet").textContent = short(level.y);
    if (this.marked !== undefined) this.mark(this.marked);
  }

  #zoomToSelection({ select, posToVal }) {
    if (!select.width) return;
    const ends = [select.left, select.left + select.width].map((left) => posToVal(left, "x"));
    setTimeout(() => this.#zoomTo(ends));
  }

  #zoomTo(ends) {
    this.#zoom = ends;
    this.draw();
  }

  #position(series, index) {
    return [this.plot.valToPos(series.x[index], "x"), this.plot.valToPos(series.y[index], "y")];
  }

  #nearest(left, top) {
    let [best, least] = [null, this.series.length === 1 ? Infinity : 40];
    this.series.forEach((series, line) => {
      if (series.look === "steps") return;
      series.x.forEach((_, index) => {
        const [x, y] = this.#position(series, index);
        const distance = Math.hypot(x - left, this.series.length === 1 ? 0 : y - top);
        if (distance < least) [best, least] = [{ line, index }, distance];
      });
    });
    return best;
  }

  /** Point at one value: ring it, and say what it is. */
  #pick(point) {
    this.#picked = point?.index < this.series?.[point?.line]?.x.length ? point : null;
    const series = this.series?.[this.#picked?.line];
    if (!this.plot) return;
    this.spot.hidden = this.tip.hidden = !series;
    this.plot.over.style.cursor = this.#link() ? "pointer" : "";
    if (!series) return;
    const [x, y] = [series.x[point.index], series.y[point.index]];
    const name = series.names?.[point.index];
    const gap = this.spec.level && y - this.spec.level.y;
    this.tip.textContent =
      `${name ?? series.label}: ${short(y)}` +
      (gap ? ` (${gap > 0 ? "+" : ""}${short(gap)})` : "") +
      (name ? "" : ` at ${this.#place(x)}`);
    const [left, top] = this.#position(series, point.index);
    const room = this.plot.over.clientWidth - this.tip.offsetWidth;
    const tipLeft = Math.min(room, Math.max(0, left - this.tip.offsetWidth / 2));
    Object.assign(this.spot.style, { left: `${left}px`, top: `${top}px` });
    Object.assign(this.tip.style, { left: `${tipLeft}px`, top: `${top - 34}px` });
  }

  #link() {
    const series = this.series?.[this.#picked?.line];
    // A report has no server behind it.
    if (document.body.matches(".report")) return undefined;
    return series?.links?.[this.#picked.index] ?? series?.link;
  }

  #choose(link, x) {
    if (link) location.assign(link);
    else this.dispatchEvent(new CustomEvent("choose", { detail: x, bubbles: true }));
  }

  /** Arrows walk the points, + and - zoom around the chosen one, Enter opens it. */
  #press(event) {
    if (!this.series?.length || event.ctrlKey || event.metaKey || event.altKey) return;
    const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, 0], ArrowDown: [-1, 0] };
    const [across, along] = moves[event.key] ?? [0, 0];
    const from = this.#picked ?? { line: this.series.length - 1, index: 0 };
    const line = clamp(from.line + across, 0, this.series.length - 1);
    const index = clamp(from.index + along, 0, this.series[line].x.length - 1);
    const x = this.series[line].x[index];
    if (event.key === "+") this.#zoomTo((this.#zoom ?? this.whole).map((end) => (end + x) / 2));
    else if (event.key === "-") this.#zoomTo(null);
    else if (event.key === "Enter") this.#choose(this.#link(), x);
    else if (!(event.key in moves)) return;
    event.preventDefault();
    this.#pick({ line, index });
  }
}

customElements.define("line-chart", LineChart);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of document.querySelectorAll("line-chart")) chart.draw();
});
