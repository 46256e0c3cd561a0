// Calls to the coordinator. Paths are relative, so that a proxy may put the page under a prefix.

import { readings } from "./search.js";

const DAY_MS = 86_400_000;
const TOKEN = "tenfold-token";
const TIMEOUT_MS = 10_000;

export class ApiError extends Error {
  /**
   * @param {number} status Zero if there was no answer.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
export async function call(method, path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(path, {
    method,
    body: body ? JSON.stringify(body) : null,
    headers: token === null ? {} : { authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError(0, "the coordinator does not answer");
  });
  if (response.ok) return response;
  // An error from a proxy has no JSON problem document.
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `the answer was HTTP ${response.status}`);
}

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
async function get(path) {
  return (await call("GET", path)).json();
}

/** @param {unknown} error */
export function describe(error) {
  const text = error instanceof Error ? error.message : String(error);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

/** @param {string} id */
export function jobPath(id) {
  return `v1/jobs/${encodeURIComponent(id)}`;
}

/**
 * @param {Record<string, string | undefined>} filters Those that are empty are left out.
 * @returns {Promise<JobPage>}
 */
function page(filters) {
  const query = new URLSearchParams({ limit: "10" });
  for (const [name, value] of Object.entries(filters)) if (value) query.set(name, value);
  return get(`v1/jobs?${query}`);
}

/**
 * The first way of reading the search text that finds anything.
 * @param {string} text
 * @param {Record<string, string | undefined>} filters
 * @returns {Promise<JobPage>}
 */
async function search(text, filters) {
  let refusal;
  for (const reading of readings(text)) {
    const found = await page({ ...filters, ...reading }).catch(unlessOutage);
    if (typeof found === "string") refusal ??= found;
    else if (found.jobs.length > 0) return found;
  }
  return { jobs: [], next: null, refusal };
}

/**
 * The page of jobs to show. Under a backlog all the newest jobs are still queued, so the first
 * unfiltered page starts with the jobs that are being proved.
 * @param {Choices} choices
 * @returns {Promise<JobPage>}
 */
async function jobs({ states, kind, cursors, wanted }) {
  const filters = { state: states, proof_kind: kind, after: cursors.at(-1) };
  if (wanted) return search(wanted, filters);
  if (states || cursors.length > 0) return page(filters);
  const [proving, newest] = await Promise.all([
    page({ ...filters, state: "proving" }),
    page(filters),
  ]);
  const others = newest.jobs.filter((job) => !proving.jobs.some(({ id }) => id === job.id));
  return { jobs: [...proving.jobs, ...others], next: newest.next };
}

/**
 * Says why the coordinator refuses a request, such as for a feature that is off. Other errors go on.
 * @param {unknown} error
 */
function unlessOutage(error) {
  if (error instanceof ApiError && [400, 404, 409].includes(error.status)) return describe(error);
  throw error;
}

/**
 * @param {Choices} choices
 * @returns {Promise<Snapshot>}
 */
export async function snapshot(choices) {
  /** @type {Caller} */
  const caller = await get("v1/caller");
  /** @type {[Queue, JobPage, {workers: FleetWorker[]} | null]} */
  const [queue, page, fleet] = await Promise.all([
    get("v1/queue"),
    jobs(choices),
    caller.role === "submitter" ? null : get("v1/workers"),
  ]);
  return { caller, queue, page, workers: fleet?.workers ?? null };
}

/**
 * @param {number} minutes
 * @returns {Promise<QueueHistory>}
 */
export function history(minutes) {
  return get(`v1/history?minutes=${minutes}`);
}

/**
 * @param {string} id
 * @returns {Promise<Job>}
 */
export function job(id) {
  return get(jobPath(id));
}

/**
 * The path of the usage of the last `days`, up to and including that of `now`.
 * @param {number} days
 * @param {number} now
 */
export function usagePath(days, now) {
  const day = (/** @type {number} */ offset) =>
    new Date(now + offset * DAY_MS).toISOString().slice(0, 10);
  return `v1/usage?from=${day(1 - days)}&to=${day(1)}`;
}

/**
 * @param {number} days
 * @param {number} now
 * @returns {Promise<Accounts | string>}
 */
export async function accounts(days, now) {
  /** @type {Promise<[{submitters: Submitter[]}, Usage]>} */
  const both = Promise.all([get("v1/submitters"), get(usagePath(days, now))]);
  return both.then(([{ submitters }, usage]) => ({ submitters, usage }), unlessOutage);
}

/** @returns {Promise<Token[] | string>} */
export function tokens() {
  /** @type {Promise<{tokens: Token[]}>} */
  const list = get("v1/tokens");
  return list.then(({ tokens }) => tokens, unlessOutage);
}

/** Why the coordinator is not ready, or null if it is. */
export function outage() {
  return call("GET", "readyz").then(() => null, describe);
}
