// The backlog over time, stacked by priority.

import { h, heading, tabs } from "./dom.js";
import { clock, count, PRIORITIES, percent, sum } from "./format.js";

/** The chart's stacked layers, from the bottom up. */
const LAYERS = /** @type {const} */ (["running", ...PRIORITIES]);

/** @type {[string, number][]} */
const SPANS = [
  ["15 min", 15],
  ["1 h", 60],
  ["6 h", 360],
  ["24 h", 1440],
];

/** @typedef {{at: number, depths: number[]}} Point */

/**
 * @param {Sample} sample
 * @returns {Point}
 */
function point({ at_ms, circuits }) {
  const depths = LAYERS.map((layer) =>
    sum(circuits, (c) => (layer === "running" ? c.running : c.queued_by_priority[layer])),
  );
  return { at: at_ms, depths };
}

/**
 * The total height of the lowest `layers` layers at one point.
 * @param {Point} point
 * @param {number} layers
 */
function height(point, layers) {
  return sum(point.depths.slice(0, layers), (depth) => depth);
}

/**
 * The top of the y axis: a round number of at least `value`. It is even, for the middle label.
 * @param {number} value
 */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((factor) => unit * factor >= value) ?? 10);
}

/**
 * Splits the points into unbroken runs. A gap means that no coordinator ran, and is left blank.
 * @param {Point[]} points
 * @param {number} longestGap
 */
function runs(points, longestGap) {
  /** @type {Point[][]} */
  const runs = [];
  for (const point of points) {
    const run = runs.at(-1);
    if (run && point.at - (run.at(-1)?.at ?? 0) <= longestGap) run.push(point);
    else runs.push([point]);
  }
  return runs;
}

/**
 * @param {Queue} queue
 * @param {QueueHistory | null} history
 * @param {Choices} choices
 */
export function chart(queue, history, { minutes, pointer }) {
  const span = minutes * 60_000;
  const start = queue.at_ms - span;
  const samples = history?.samples.filter((s) => s.at_ms >= start && s.at_ms < queue.at_ms) ?? [];
  const now = point(queue);
  const points = [...samples.map(point), now];
  const most = Math.max(...points.map((p) => height(p, LAYERS.length)));
  const top = ceiling(most);

  /** @type {(point: Point) => number} */
  const x = (point) => (point.at - start) / span;
  /** @type {(point: Point, layers: number) => string} */
  const corner = (point, layers) =>
    `${(1000 * x(point)).toFixed(1)},${(100 - (100 * height(point, layers)) / top).toFixed(1)}`;
  const drawn = runs(points, 2 * (history?.step_ms ?? 0) + 10_000);
  const areas = LAYERS.map((layer, below) => {
    const outlines = drawn.map((run) => {
      const upper = run.map((p) => corner(p, below + 1));
      const lower = run.map((p) => corner(p, below)).reverse();
      return `M${[...upper, ...lower].join("L")}Z`;
    });
    return h(`path.${layer}`, { d: outlines.join("") });
  });

  /** @type {(a: Point, b: Point) => Point} */
  const nearer = (a, b) =>
    Math.abs(x(a) - (pointer ?? 1)) < Math.abs(x(b) - (pointer ?? 1)) ? a : b;
  const chosen = points.reduce(nearer);
  const legend = LAYERS.map((layer, place) =>
    h("span", {}, h(`i.${layer}`), layer, h("b", {}, count(chosen.depths[place] ?? 0))),
  );
  const picture = { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img" };
  const label = `The backlog, which was at most ${count(most)} partitions in this time`;
  return [
    heading("Backlog", tabs("span", SPANS, minutes)),
    h(
      "div.plot",
      {},
      h(
        "div.y",
        {},
        [top, top / 2, 0].map((value) => h("span", {}, count(value))),
      ),
      h(
        "div.area",
        {},
        h("svg", { ...picture, "aria-label": label }, areas),
        most === 0 && h("p.muted", {}, "No backlog in this time"),
        pointer !== null && h("div.cursor", { style: `left: ${percent(x(chosen))}` }),
      ),
      h(
        "div.x",
        {},
        [0, 1, 2, 3].map((third) => h("span", {}, clock(start + (span * third) / 3))),
      ),
    ),
    h(
      "div.legend",
      {},
      h("span", {}, chosen === now ? "Partitions now" : `At ${clock(chosen.at, "medium")}`),
      legend,
    ),
  ];
}
