// The page of submitters: each one's share, wait and usage. A submitter sees only itself.

import { button, empty, h, heading, table, tabs } from "./dom.js";
import { count, duration, price, sum, UNKNOWN } from "./format.js";
import { kindTitles } from "./kinds.js";
import { charts, meanWait } from "./usage.js";

/** @type {[string, number][]} */
const SPANS = [
  ["7 days", 7],
  ["31 days", 31],
  ["90 days", 90],
];

/** @param {number | null} fraction */
function share(fraction) {
  return fraction === null ? UNKNOWN : `${count(100 * fraction)}%`;
}

/**
 * Each column's title, its text for one submitter, and whether only the operator sees it.
 * @param {number} totalMs The time of all submitters.
 * @returns {[string, (now: Submitter | undefined, rows: UsageRow[]) => string, boolean?][]}
 */
function columns(totalMs) {
  const time = (/** @type {UsageRow[]} */ rows) => sum(rows, (row) => row.time_ms);
  const cost = (/** @type {UsageRow[]} */ rows) => sum(rows, (row) => row.cost ?? 0);
  return [
    ["Weight", (now) => (now ? count(now.weight) : UNKNOWN)],
    ["Share now", (now) => share(now?.share ?? null), true],
    ["Unfinished", (now) => count(now?.open_jobs ?? 0)],
    ["Queued", (now) => count(now?.queued ?? 0)],
    ["Oldest wait", (now) => duration(now?.oldest_queued_ms ?? null)],
    ["Jobs done", (_, rows) => count(sum(rows, (row) => row.jobs))],
    ["Mean wait", (_, rows) => duration(meanWait(rows))],
    ["Time", (_, rows) => (rows.length > 0 ? duration(time(rows)) : UNKNOWN)],
    ["Share used", (_, rows) => share(totalMs > 0 ? time(rows) / totalMs : null), true],
    ["Cost", (_, rows) => (cost(rows) > 0 ? price(cost(rows)) : UNKNOWN), true],
  ];
}

/**
 * @param {Accounts | string} accounts The answers, or a message to show in their place.
 * @param {Caller} caller
 * @param {Choices} choices
 */
export function submitters(accounts, caller, { days }) {
  const isOwn = caller.role === "submitter";
  const title = isOwn ? "Your usage" : "Submitters";
  if (typeof accounts === "string")
    return [h("section.card.list", {}, heading(title), empty(accounts))];
  const { usage } = accounts;
  const used = Map.groupBy(usage.rows, (row) => row.account);
  const waiting = new Map(accounts.submitters.map((submitter) => [submitter.name, submitter]));
  const shown = columns(sum(usage.rows, (row) => row.time_ms)).filter(
    ([, , isOperators]) => !(isOwn && isOperators),
  );
  const row = (/** @type {string} */ name) => {
    const cells = shown.map(([label, textOf]) => {
      const text = textOf(waiting.get(name), used.get(name) ?? []);
      return h(
        text === UNKNOWN ? "td.number.unknown" : "td.number",
        { "data-label": label.toLowerCase() },
        text,
      );
    });
    return h("tr", { "data-key": name }, h("td.first.text.name", {}, name), cells);
  };
  // One whose token is gone keeps its row while it has usage.
  const names = [...new Set([...waiting.keys(), ...used.keys()])].sort();
  const time = (/** @type {string} */ name) => sum(used.get(name) ?? [], (row) => row.time_ms);
  const isBusy = (/** @type {string} */ name) => Number(Boolean(waiting.get(name)?.open_jobs));
  names.sort((a, b) => isBusy(b) - isBusy(a) || time(b) - time(a));
  const titles = shown.map(([label]) => /** @type {[string, string]} */ ([label, "number"]));
  return [
    ...charts(usage, (row) => (isOwn ? kindTitles([`${row.proof_kind}-`]) : row.account)),
    h(
      "section.card.list",
      {},
      heading(title, tabs("days", SPANS, days), button("Download CSV", "downloadUsage")),
      names.length > 0
        ? table([["Name"], ...titles], names.map(row))
        : empty(
            "No submitters yet",
            "Give each customer a token of its own.",
            "tenfold tokens create NAME --role submitter",
          ),
    ),
  ];
}
