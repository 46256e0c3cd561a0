// A submitter's own work at a glance.

import { h } from "./dom.js";
import { count, counted, duration, sum } from "./format.js";
import { figure } from "./queue.js";
import { describeLimits } from "./tokens.js";

/**
 * @param {Accounts | string | null} accounts
 * @param {Snapshot} snapshot
 */
export function own(accounts, { caller, queue }) {
  if (caller.role !== "submitter" || accounts === null || typeof accounts === "string") return [];
  const [now] = accounts.submitters;
  const day = new Date(queue.at_ms).toISOString().slice(0, 10);
  const today = accounts.usage.rows.filter((row) => row.day === day);
  const limits = describeLimits(caller.limits ?? {});
  return [
    figure(
      "own-open",
      "Your unfinished jobs",
      count(now?.open_jobs ?? 0),
      `${counted(now?.running ?? 0, "partition")} running`,
    ),
    figure(
      "own-wait",
      "Your oldest wait",
      duration(now?.oldest_queued_ms ?? null),
      `${counted(now?.queued ?? 0, "partition")} queued`,
    ),
    figure(
      "own-today",
      "Your jobs done today",
      count(sum(today, (row) => row.jobs)),
      `in ${duration(sum(today, (row) => row.time_ms))} of workers' time`,
    ),
    h(
      "div.card.figure",
      { id: "own-limits" },
      h("h2", {}, "Your limits"),
      (limits.length > 0 ? limits : ["The cluster's defaults"]).map((words) =>
        h("p.text", {}, words),
      ),
    ),
  ];
}
