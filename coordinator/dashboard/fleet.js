// The workers. Their names and devices are whatever untrusted machines chose to say.

import { badge, button, empty, h, heading, table } from "./dom.js";
import { ago, circuitName, count, duration, UNKNOWN } from "./format.js";

/** Those that need an operator come first, so that a short list hides none of them. */
const STANDINGS = ["quarantined", "drained", "active", "gone"];
const SHORT_LIST = 24;

/**
 * Groups devices such as "GPU 0: NVIDIA H100 80GB HBM3, 79.2 GiB, failed" by what they are.
 * @param {string[]} devices
 */
function cards(devices) {
  /** @type {Map<string, {model: string, memory: string, failed: boolean, count: number}>} */
  const groups = new Map();
  for (const device of devices) {
    const kind = device.replace(/^GPU \d+: /, "");
    const [, model = kind, memory = UNKNOWN, failed] =
      kind.match(/^(.*?)(?:, ([\d.]+ [GM]iB))?(, failed)?$/) ?? [];
    const count = 1 + (groups.get(kind)?.count ?? 0);
    groups.set(kind, { model, memory, failed: failed !== undefined, count });
  }
  return [...groups.values()];
}

/** @param {FleetWorker} worker */
function state({ standing, running }) {
  if (standing === "active") return running > 0 ? "proving" : "idle";
  return standing === "drained" && running > 0 ? "draining" : standing;
}

/** @param {FleetWorker} worker */
function action({ id, standing }) {
  if (standing === "gone") return null;
  return standing === "active" ? button("Drain", "drain", id) : button("Release", "release", id);
}

/**
 * @param {FleetWorker} worker
 * @param {Snapshot} snapshot
 */
function row(worker, { caller, queue }) {
  const groups = cards(worker.devices);
  const models = groups.map(({ model, failed, count }) =>
    h(
      failed ? "div.bad" : "div",
      {},
      `${count > 1 ? `${count} × ` : ""}${model}`,
      failed && " (failed)",
    ),
  );
  const paces = Object.entries(worker.pace_ms).map(([circuit, pace], _, all) =>
    h("div", {}, all.length > 1 && h("span.muted", {}, `${circuitName(circuit)} `), duration(pace)),
  );
  const note = worker.circuits.length === 0 ? "it holds none of this coordinator's keys" : null;
  const detail = worker.detail ?? note;
  const title = `Id ${worker.id}, release ${worker.version}`;
  return h(
    `tr.${worker.standing}`,
    { "data-key": worker.id },
    h(
      "td.first.text",
      {},
      h("bdi.name", { title }, worker.name),
      detail !== null && h("p.bad.small", {}, detail),
    ),
    h("td.state", {}, badge(state(worker))),
    h("td.text", {}, models),
    h(
      groups.some(({ memory }) => memory !== UNKNOWN) ? "td.number.muted" : "td.number.unknown",
      {},
      groups.map(({ memory }) => h("div", {}, memory)),
    ),
    paces.length > 0
      ? h("td.number", { "data-label": "a partition" }, paces)
      : h("td.number.unknown", {}, UNKNOWN),
    h("td.number", { "data-label": "held" }, count(worker.running)),
    h("td.number", { "data-label": "proved" }, count(worker.proved)),
    h(
      worker.failed > 0 ? "td.number.bad" : "td.number",
      { "data-label": "failed" },
      count(worker.failed),
    ),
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
    const command = "tenfold worker --coordinator URL --amqp-url URL";
    return [heading("Fleet"), empty("No workers", advice, command)];
  }
  const groups = STANDINGS.map((standing) => workers.filter((w) => w.standing === standing));
  const summary = groups.flatMap((group) =>
    group[0] ? `${group.length} ${group[0].standing}` : [],
  );
  const shown = groups.flat().slice(0, wholeFleet ? undefined : SHORT_LIST);
  /** @type {[string, string?][]} */
  const columns = [
    ["Worker"],
    ["State"],
    ["Card"],
    ["Memory", "number"],
    ["Pace", "number"],
    ["Held", "number"],
    ["Proved", "number"],
    ["Failed", "number"],
    ["Token", "optional"],
    ["Seen", "number.optional"],
    [""],
  ];
  return [
    heading("Fleet", h("span.muted", {}, summary.join(", "))),
    table(
      columns,
      shown.map((worker) => row(worker, snapshot)),
    ),
    workers.length > SHORT_LIST &&
      h(
        "footer.buttons",
        {},
        button(wholeFleet ? "Show fewer" : `Show all ${workers.length}`, "fleet"),
      ),
  ];
}
