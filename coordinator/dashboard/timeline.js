// The dialog for one job, with a timeline of each worker's attempts at its partitions.

import { badge, button, empty, fact, h } from "./dom.js";
import { clock, duration, outlook, percent, sum } from "./format.js";
import { cancelButton } from "./jobs.js";
import { kindTitles } from "./kinds.js";

const COLOURS = 6;
const STAGES = ["download", "witness", "wait", "prove", "device", "verify", "upload"];

/** @param {Attempt} attempt */
function outcome({ outcome }) {
  return outcome?.replace("_", " ") ?? "running";
}

/** @param {Job} job */
function timeline(job) {
  // The axis starts at the first claim. A long wait in the queue would otherwise squeeze the bars.
  const start = job.submitted_at_ms + job.timings.queued_ms;
  const span = Math.max(1, job.timings.proving_ms);
  const attempts = job.partitions.flatMap((partition) => partition.attempts);
  const workers = [...new Set(attempts.map((attempt) => attempt.worker))].sort();

  /** @param {Attempt} attempt */
  const bar = (attempt) => {
    const took = (attempt.ended_at_ms ?? start + span) - attempt.started_at_ms;
    const colour = `worker-${workers.indexOf(attempt.worker) % COLOURS}`;
    const look =
      attempt.detail === null ? `${colour}.${attempt.outcome ?? "under-way"}` : "failed-attempt";
    const stages = STAGES.flatMap((stage) =>
      attempt.stages ? `\n${stage}: ${duration(attempt.stages[`${stage}_ms`] ?? null)}` : [],
    );
    const left = percent(Math.max(0, attempt.started_at_ms - start) / span);
    return h(
      "div.attempt",
      {},
      h("bdi.who", {}, attempt.worker_name),
      h(
        "div.track",
        {},
        h(`div.bar.${look}`, {
          style: `left: ${left}; width: ${percent(took / span)}`,
          title: `Attempt ${attempt.number}: ${outcome(attempt)}${stages.join("")}`,
        }),
      ),
      h(attempt.detail === null ? "span.muted" : "span.bad", {}, outcome(attempt)),
      h("span.number", {}, duration(took)),
    );
  };
  const rows = job.partitions.map(({ index, state, attempts }) =>
    h(
      "div.partition",
      {},
      h("span.muted.number", {}, String(index)),
      h("div", {}, attempts.length > 0 ? attempts.map(bar) : h("div.attempt.muted", {}, state)),
    ),
  );
  const ticks = ["first claim", duration(span / 2), duration(span)].map((text) =>
    h("span", {}, text),
  );
  const axis = h("div.attempt", {}, h("span"), h("div.x", {}, ticks));
  return h("div.timeline", {}, rows, h("div.partition", {}, h("span"), axis));
}

/** @param {Job} job */
function stages({ partitions }) {
  const attempts = partitions.flatMap((partition) => partition.attempts);
  const all = attempts.map((attempt) => attempt.stages).filter((stages) => stages !== null);
  if (all.length === 0) return [];
  const means = STAGES.map((stage) =>
    fact(stage, duration(sum(all, (stages) => stages[`${stage}_ms`] ?? 0) / all.length)),
  );
  return [h("h3", {}, "Mean time in each stage, as workers report it"), h("dl.facts", {}, means)];
}

/** @param {Job} job */
function failedAttempts({ partitions }) {
  const items = partitions.flatMap(({ index, attempts }) =>
    attempts
      .filter((attempt) => attempt.detail !== null)
      .map(({ worker_name, detail }) =>
        h(
          "li",
          {},
          `Partition ${index}, on `,
          h("bdi.name", {}, worker_name),
          ": ",
          h("bdi", {}, detail),
        ),
      ),
  );
  if (items.length === 0) return [];
  return [h("h3", {}, "Failed attempts"), h("ul.failed-attempts", {}, items)];
}

/**
 * @param {string} id
 * @param {Job | string} job The job, or a message to show in its place.
 * @param {Caller} caller
 * @returns {Child[]}
 */
export function details(id, job, caller) {
  const title = h("h2.id", {}, id);
  const close = button("Close", "close", "", { "data-key": "close" });
  if (typeof job === "string")
    return [h("header", {}, title, h("div.buttons", {}, close)), empty(job)];
  const download = job.state === "done" && button("Download the proof", "download", id);
  const hasBegun = job.partitions.some((partition) => partition.attempts.length > 0);
  return [
    h(
      "header",
      {},
      title,
      badge(job.state),
      h("div.buttons", {}, download, cancelButton(job, caller), close),
    ),
    job.detail !== null &&
      h(job.state === "failed" ? "p.banner.error" : "p.banner", {}, job.detail),
    h(
      "dl.facts",
      {},
      fact("Kind", kindTitles([job.circuit])),
      fact("Type", `${job.kind}${job.test_key ? " (test key)" : ""}`),
      fact("Submitter", job.submitter),
      job.miner !== undefined && fact("Miner", job.miner),
      job.sector !== undefined && fact("Sector", String(job.sector)),
      job.label !== undefined && fact("Label", job.label),
      job.wanted_by_ms !== undefined &&
        fact("Wanted by", new Date(job.wanted_by_ms).toLocaleString()),
      job.place !== undefined && fact("Waiting", outlook(job)),
      fact("Priority", job.priority),
      fact("Submitted", clock(job.submitted_at_ms, "medium")),
      fact("Intake", duration(job.timings.intake_ms)),
      fact("Queued", duration(job.timings.queued_ms)),
      fact("Proving", duration(hasBegun ? job.timings.proving_ms : null)),
    ),
    h("h3", {}, "Partitions"),
    hasBegun ? timeline(job) : empty("No worker has claimed a partition yet"),
    ...failedAttempts(job),
    ...stages(job),
  ];
}
