// Calls to the coordinator. Paths are relative, so that a proxy may put the page under a prefix.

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
 */
export async function call(method, path) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(path, {
    method,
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
 * @param {string} states
 * @param {string} kind
 * @param {string} [after]
 * @returns {Promise<JobPage>}
 */
function page(states, kind, after) {
  const query = new URLSearchParams({ limit: "10" });
  if (states) query.set("state", states);
  if (kind) query.set("proof_kind", kind);
  if (after) query.set("after", after);
  return get(`v1/jobs?${query}`);
}

/**
 * The page of jobs to show. Under a backlog all the newest jobs are still queued, so the first
 * unfiltered page starts with the jobs that are being proved.
 * @param {Choices} choices
 * @returns {Promise<JobPage>}
 */
async function jobs({ states, kind, cursors }) {
  if (states || cursors.length > 0) return page(states, kind, cursors.at(-1));
  const [proving, newest] = await Promise.all([page("proving", kind), page("", kind)]);
  const others = newest.jobs.filter((job) => !proving.jobs.some(({ id }) => id === job.id));
  return { jobs: [...proving.jobs, ...others], next: newest.next };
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

/** Why the coordinator is not ready, or null if it is. */
export function outage() {
  return call("GET", "readyz").then(() => null, describe);
}
