// The list of jobs, each with a strip of its partitions.

import { badge, button, empty, h, heading, table, tabs } from "./dom.js";
import { ago, duration, outlook, sectorName, shortId } from "./format.js";
import { circuitsInUse, kindsOf, kindTitles } from "./kinds.js";

/** @type {[string, string][]} */
const FILTERS = [
  ["All", ""],
  ["Proving", "proving"],
  ["Queued", "queued"],
  ["Done", "done"],
  ["Failed", "failed"],
];

/**
 * The button that cancels an open job. Only a viewer gets none: a submitter sees only its own jobs,
 * and may cancel them.
 * @param {Job} job
 * @param {Caller} caller
 */
export function cancelButton(job, caller) {
  const isOpen = job.state === "queued" || job.state === "proving";
  return isOpen && caller.role !== "viewer" && button("Cancel", "cancel", job.id);
}

/** @param {Job} job */
function strip({ partitions }) {
  const cells = partitions.map(({ index, state, attempts }) => {
    const failed = attempts.findLast((attempt) => attempt.detail !== null);
    const worker = (attempts.find((a) => a.outcome === "proved") ?? attempts.at(-1))?.worker_name;
    const where = worker && (state === "proving" || state === "done") ? `, on ${worker}` : "";
    const title = `Partition ${index}: ${state}${where}${failed ? `, after: ${failed.detail}` : ""}`;
    return h(`i.${state}${failed ? ".retried" : ""}`, { title });
  });
  const proved = partitions.filter((partition) => partition.state === "done").length;
  return h(
    "div.progress",
    {},
    h(partitions.length > 20 ? "div.strip.dense" : "div.strip", {}, cells),
    h("span.muted.number", {}, `${proved}/${partitions.length}`),
  );
}

/**
 * @param {Job} job
 * @param {Snapshot} snapshot
 */
function row(job, { caller, queue }) {
  return h(
    "tr",
    { "data-key": job.id },
    h("td.first", {}, h("a.id", { href: `#job/${job.id}`, title: job.id }, shortId(job.id))),
    h("td.state", {}, badge(job.state)),
    h(
      "td.sector.text",
      {},
      sectorName(job) || null,
      job.label !== undefined &&
        h("p.muted.small.clipped", { title: job.label }, h("bdi", {}, job.label)),
    ),
    h(
      "td.wide",
      {},
      strip(job),
      job.state === "queued" &&
        job.place !== undefined &&
        h("p.outlook.muted.small.clipped", {}, outlook(job)),
      job.state === "failed" && h("p.bad.small.clipped", { title: job.detail ?? "" }, job.detail),
    ),
    h("td", {}, h("span.priority", {}, h(`i.${job.priority}`), job.priority)),
    h("td.kind", { title: job.kind }, kindTitles([job.circuit])),
    h("td.muted.text", {}, job.submitter),
    h("td.number.muted", {}, ago(queue.at_ms - job.submitted_at_ms)),
    h("td.number.optional", {}, duration(job.timings.total_ms)),
    h("td.action", {}, cancelButton(job, caller)),
  );
}

/**
 * The tabs that choose a kind, if there are several.
 * @param {Snapshot} snapshot
 * @param {string} chosen
 */
function kindTabs(snapshot, chosen) {
  const kinds = kindsOf(circuitsInUse(snapshot).map((c) => c.circuit));
  /** @type {[string, string][]} */
  const options = kinds.map(([kind, title]) => [title, kind]);
  return (kinds.length > 1 || chosen !== "") && tabs("kind", [["Any", ""], ...options], chosen);
}

/**
 * @param {Snapshot} snapshot
 * @param {Choices} choices
 */
export function jobs(snapshot, { states, kind, cursors, wanted }) {
  const { jobs, next, refusal } = snapshot.page;
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const nothing = wanted
    ? empty(
        "No job matches",
        refusal ?? "A label must match whole. Finished jobs are kept only for a while.",
      )
    : states || kind || cursors.length > 0
      ? empty(`No ${[states, kind].join(" ").trim() || "older"} jobs`)
      : empty(
          "No jobs yet",
          "Submit a sector's commit phase 1 output (C1), and its job appears here.",
          `tenfold submit c1.json --coordinator ${url} -o proof.bin`,
        );
  /** @type {[string, string?][]} */
  const columns = [
    ["Job"],
    ["State"],
    ["Sector"],
    ["Partitions"],
    ["Priority"],
    ["Kind"],
    ["Submitter"],
    ["Submitted", "number"],
    ["Time", "number.optional"],
    [""],
  ];
  return [
    heading("Jobs", kindTabs(snapshot, kind), tabs("filter", FILTERS, states)),
    jobs.length === 0
      ? nothing
      : table(
          columns,
          jobs.map((job) => row(job, snapshot)),
        ),
    (next !== null || cursors.length > 0) &&
      h(
        "footer.buttons",
        {},
        button("Newer", "newer", "", { disabled: cursors.length === 0 }),
        button("Older", "older", next ?? "", { disabled: next === null }),
      ),
  ];
}
