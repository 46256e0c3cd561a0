// The table of workers. Their names and devices are free text from untrusted machines.

import { badge, button, empty, h, heading, table } from "./dom.js";
import { ago, circuitName, count, duration, price, sum, UNKNOWN } from "./format.js";
import { kindTitles } from "./kinds.js";

/** The table's order. Workers that need an operator come first, so the short list shows them. */
const STATUSES = ["quarantined", "drained", "starting", "active", "gone"];
const SHORT_LIST = 24;

/**
 * One line for each group of equal devices, such as "2 × NVIDIA H100 80GB HBM3, 79.2 GiB". The
 * worker's description is shown as it is, less the device's number. Failed devices are marked.
 * @param {FleetWorker} worker
 */
function deviceLines({ devices, failed_devices: failed = [] }) {
  const names = devices.map((device) => device.replace(/^GPU \d+: /, ""));
  return [...new Set(names)].map((name) => {
    const copies = names.filter((other) => other === name).length;
    const hasFailed = failed.some((index) => names[index] === name);
    return h(hasFailed ? "div.bad" : "div", {}, copies > 1 ? `${copies} × ${name}` : name);
  });
}

/** @param {FleetWorker} worker */
export function statusOf({ standing, starting }) {
  return standing === "active" && starting ? "starting" : standing;
}

/** @param {FleetWorker} worker */
function progress({ starting }) {
  if (!starting) return null;
  const { step, percent } = starting;
  return h("p.muted.small", {}, percent === null ? step : `${step}, ${percent}%`);
}

/** @param {FleetWorker} worker */
function state(worker) {
  const [status, running] = [statusOf(worker), worker.running];
  if (status === "active") return running > 0 ? "proving" : "idle";
  return status === "drained" && running > 0 ? "draining" : status;
}

/** @param {FleetWorker} worker */
function priceCell({ price_per_hour: amount = null }) {
  if (amount === null) return h("td.number.unknown", {}, UNKNOWN);
  return h("td.number", { "data-label": "an hour" }, price(amount));
}

/** @param {FleetWorker} worker */
function action({ id, standing: status }) {
  if (status === "gone") return null;
  return status === "active" ? button("Drain", "drain", id) : button("Release", "release", id);
}

/**
 * @param {FleetWorker} worker
 * @param {Snapshot} snapshot
 * @param {boolean} hasPrices Whether the table has a column of prices.
 */
function row(worker, { caller, queue }, hasPrices) {
  const times = Object.entries(worker.pace_ms).map(([circuit, time], _, all) =>
    h("div", {}, all.length > 1 && h("span.muted", {}, `${circuitName(circuit)} `), duration(time)),
  );
  const hasNoKey = worker.circuits.length === 0 && !worker.starting;
  const detail = worker.detail ?? (hasNoKey ? "it holds none of this coordinator's keys" : null);
  const title = `Id ${worker.id}, release ${worker.version}`;
  return h(
    `tr.${worker.standing}`,
    { "data-key": worker.id },
    h(
      "td.first.text",
      {},
      h("bdi.name", { title }, worker.name),
      detail !== null && h("p.bad.small", {}, detail),
      progress(worker),
    ),
    h("td.state", {}, badge(state(worker))),
    h("td.text", {}, deviceLines(worker)),
    h("td.kind.text", { title: worker.circuits.join("\n") }, kindTitles(worker.circuits)),
    times.length > 0
      ? h("td.number", { "data-label": "per partition" }, times)
      : h("td.number.unknown", {}, UNKNOWN),
    h("td.number", { "data-label": "running" }, count(worker.running)),
    h("td.number", { "data-label": "proved" }, count(worker.proved)),
    h(
      worker.failed > 0 ? "td.number.bad" : "td.number",
      { "data-label": "failed" },
      count(worker.failed),
    ),
    hasPrices && priceCell(worker),
    h("td.optional.muted.text", {}, worker.account),
    h("td.number.optional.muted", {}, ago(queue.at_ms - worker.last_seen_ms)),
    h("td.action", {}, caller.role === "admin" && action(worker)),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {Choices} choices
 */
export function fleet(snapshot, { wholeFleet }) {
  const { workers } = snapshot;
  if (workers === null) {
    return [heading("Fleet"), empty("Hidden", "The fleet needs a viewer's or an admin's token.")];
  }
  if (workers.length === 0) {
    const advice = "Jobs wait until one joins. On a machine with a GPU and the keys:";
    const command = "tenfold worker --coordinator URL";
    return [heading("Fleet"), empty("No workers", advice, command)];
  }
  const groups = STATUSES.map((status) => workers.filter((w) => statusOf(w) === status));
  const summary = groups.flatMap((group) =>
    group[0] ? `${group.length} ${statusOf(group[0])}` : [],
  );
  const priced = workers.filter((w) => w.standing !== "gone" && w.price_per_hour != null);
  const hasPrices = priced.length > 0;
  if (hasPrices)
    summary.push(`costing ${price(sum(priced, (w) => w.price_per_hour ?? 0))} an hour`);
  /** @type {[string, string][]} */
  const priceColumn = hasPrices ? [["Per hour", "number"]] : [];
  const shown = groups.flat().slice(0, wholeFleet ? undefined : SHORT_LIST);
  /** @type {[string, string?][]} */
  const columns = [
    ["Worker"],
    ["Status"],
    ["Devices"],
    ["Proves"],
    ["Per partition", "number"],
    ["Running", "number"],
    ["Proved", "number"],
    ["Failed", "number"],
    ...priceColumn,
    ["Token name", "optional"],
    ["Seen", "number.optional"],
    [""],
  ];
  return [
    heading("Fleet", h("span.muted", {}, summary.join(", "))),
    table(
      columns,
      shown.map((worker) => row(worker, snapshot, hasPrices)),
    ),
    workers.length > SHORT_LIST &&
      h(
        "footer.buttons",
        {},
        button(wholeFleet ? "Show fewer" : `Show all ${workers.length}`, "fleet"),
      ),
  ];
}
