// Charts with one bar for each day.

import { h, heading } from "./dom.js";
import { duration, percent, sum } from "./format.js";

const DAY_MS = 86_400_000;

/** How many layers have a colour of their own. The rest are drawn as one. */
const NAMED = 5;
const OTHERS = "all others";

/** @param {Usage} usage */
function daysOf({ from, to }) {
  const length = (Date.parse(to) - Date.parse(from)) / DAY_MS;
  return Array.from({ length }, (_, day) =>
    new Date(Date.parse(from) + day * DAY_MS).toISOString().slice(0, 10),
  );
}

/**
 * The top of the y axis: a round length of time of at least `millis`.
 * @param {number} millis
 */
function ceiling(millis) {
  const unit = [3_600_000, 60_000, 1000].find((unit) => millis > unit) ?? 1;
  const step = unit * Math.max(1, 10 ** Math.floor(Math.log10(millis / unit)));
  return Math.max(step, Math.ceil(millis / step) * step);
}

/**
 * @param {string} title
 * @param {Usage} usage
 * @param {string[]} layers From the bottom up.
 * @param {(rows: UsageRow[], layer: string) => number} millisOf A layer's height, from one day's rows.
 */
function chart(title, usage, layers, millisOf) {
  const [days, byDay] = [daysOf(usage), Map.groupBy(usage.rows, (row) => row.day)];
  const heights = days.map((day) => layers.map((layer) => millisOf(byDay.get(day) ?? [], layer)));
  const top = ceiling(Math.max(1, ...heights.map((day) => sum(day, (millis) => millis))));
  const look = (/** @type {number} */ place) =>
    layers[place] === OTHERS ? "i.low" : `i.worker-${place}`;
  const bars = heights.map((day, index) => {
    const lines = day.flatMap((millis, place) =>
      millis > 0 ? `${layers[place]}: ${duration(millis)}` : [],
    );
    const parts = day.map(
      (millis, place) =>
        millis > 0 && h(look(place), { style: `height: ${percent(millis / top)}` }),
    );
    return h("div.day", { title: [days[index], ...lines].join("\n") }, parts);
  });
  const text = (/** @type {string | undefined} */ words) => h("span", {}, words ?? "");
  return h(
    "section.card.days",
    {},
    heading(title),
    h(
      "div.plot",
      {},
      h("div.y", {}, [duration(top), duration(top / 2), "0"].map(text)),
      h(
        "div.area",
        {},
        h("div.bars", {}, bars),
        usage.rows.length === 0 && h("p.muted", {}, "Nothing was proved in this time"),
      ),
      h("div.x", {}, [days[0], days.at(-1)].map(text)),
    ),
    h(
      "div.legend",
      {},
      layers.map((layer, place) => h("span", {}, h(look(place)), layer)),
    ),
  );
}

/**
 * The workers' time of each day, in layers by `keyOf`, and the mean wait of its jobs.
 * @param {Usage} usage
 * @param {(row: UsageRow) => string} keyOf
 */
export function charts(usage, keyOf) {
  const time = (/** @type {UsageRow[]} */ rows) => sum(rows, (row) => row.time_ms);
  const largest = [...Map.groupBy(usage.rows, keyOf)].sort((a, b) => time(b[1]) - time(a[1]));
  const named = largest.slice(0, NAMED).map(([key]) => key);
  const layers = largest.length > NAMED ? [...named, OTHERS] : named;
  const layerOf = (/** @type {UsageRow} */ row) =>
    named.includes(keyOf(row)) ? keyOf(row) : OTHERS;
  return [
    chart("Workers' time by day", usage, layers, (rows, layer) =>
      time(rows.filter((row) => layerOf(row) === layer)),
    ),
    chart("Mean wait by day", usage, ["until a job's first worker"], (rows) => meanWait(rows) ?? 0),
  ];
}

/** @param {UsageRow[]} rows */
export function meanWait(rows) {
  const jobs = sum(rows, (row) => row.jobs);
  return jobs > 0 ? sum(rows, (row) => row.waited_ms) / jobs : null;
}
