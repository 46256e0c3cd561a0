// The current state of the queue: the headline figures, and each circuit's backlog.

import { fact, h, heading } from "./dom.js";
import { statusOf } from "./fleet.js";
import { circuitName, count, counted, duration, PRIORITIES, sum, UNKNOWN } from "./format.js";
import { circuitsInUse, isPost, kindTitles } from "./kinds.js";

/**
 * @param {string} id
 * @param {string} title
 * @param {string} value
 * @param {string} note
 * @param {boolean} alarming
 */
export function figure(id, title, value, note, alarming = false) {
  return h(
    "div.card.figure",
    { id },
    h("h2", {}, title),
    h("strong", {}, value),
    h(alarming ? "p.bad" : "p.muted", {}, note),
  );
}

/** @param {CircuitQueue[]} circuits */
function timeToClear(circuits) {
  const title = "Time to clear";
  const busy = circuits.filter((c) => c.queued + c.running > 0);
  if (busy.length === 0) return figure("clear", title, UNKNOWN, "nothing to prove");
  const unserved = busy.find((c) => c.workers === 0);
  if (unserved) {
    return figure("clear", title, UNKNOWN, `no worker for ${circuitName(unserved.circuit)}`, true);
  }
  if (busy.some((c) => c.clear_ms === null)) {
    return figure("clear", title, UNKNOWN, "known after the first proof");
  }
  // The same workers may serve all circuits, one after another.
  const total = sum(busy, (c) => c.clear_ms ?? 0);
  const note = busy.length > 1 ? "at most, at the current speed" : "at the current speed";
  return figure("clear", title, duration(total), note);
}

/** @param {Snapshot} snapshot */
export function figures({ queue, workers }) {
  const { circuits } = queue;
  const queued = sum(circuits, (c) => c.queued);
  const running = sum(circuits, (c) => c.running);
  const rate = sum(circuits, (c) => (isPost(c.circuit) ? 0 : c.sectors_per_hour));
  const statuses = workers?.map(statusOf);
  const having = (/** @type {string} */ status) => statuses?.filter((it) => it === status).length;
  const active = having("active") ?? Math.max(0, ...circuits.map((c) => c.workers));
  const starting = having("starting") ? `and ${having("starting")} starting, ` : "";
  const wanted = `${count(queue.wanted_workers)} wanted to clear in ${duration(queue.clear_within_ms)}`;
  return [
    figure("queued", "Partitions queued", count(queued), `and ${count(running)} running`),
    figure("rate", "Sectors an hour", count(rate), "over the last 15 minutes"),
    timeToClear(circuits),
    figure(
      "active",
      "Active workers",
      count(active),
      starting + (queued + running ? wanted : "none wanted"),
    ),
  ];
}

/** @param {CircuitQueue} queue */
function circuit(queue) {
  const most = Math.max(1, ...Object.values(queue.queued_by_priority));
  const meters = PRIORITIES.map((priority) => {
    const depth = queue.queued_by_priority[priority];
    const fill = depth > 0 && h(`i.${priority}`, { style: `width: ${(100 * depth) / most}%` });
    return h(
      "div.depth",
      {},
      h("span.muted", {}, priority),
      h("div.meter", {}, fill),
      h("span.number", {}, count(depth)),
    );
  });
  return h(
    "div.circuit",
    { "data-key": queue.circuit },
    h(
      "h3",
      { title: queue.circuit },
      circuitName(queue.circuit),
      h("span.muted", {}, `${counted(queue.workers, "worker")}, ${queue.wanted_workers} wanted`),
    ),
    queue.queued > 0 ? meters : null,
    h(
      "dl.facts",
      {},
      fact("Running", count(queue.running)),
      queue.queued > 0
        ? fact("Oldest wait", duration(queue.oldest_queued_ms))
        : fact("Queued", "0"),
      fact("Per partition", duration(queue.pace_ms)),
    ),
  );
}

/** @param {Snapshot} snapshot */
export function circuits(snapshot) {
  const inUse = circuitsInUse(snapshot);
  const unused = snapshot.queue.circuits.filter((c) => !inUse.includes(c)).map((c) => c.circuit);
  const note = `No worker or job yet for ${counted(unused.length, "circuit")} of ${kindTitles(unused)}.`;
  return [
    heading("Queue by circuit"),
    ...inUse.map(circuit),
    unused.length > 0 && h("p.circuit.unused.muted.small", { title: unused.join("\n") }, note),
  ];
}
