// Numbers, times and names as people read them.

/** @type {Priority[]} */
export const PRIORITIES = ["critical", "high", "normal", "low"];

export const UNKNOWN = "–";

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} value
 */
export function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en", { maximumFractionDigits: 0 });
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number | null} millis */
export function duration(millis) {
  if (millis === null) return UNKNOWN;
  if (Math.round(millis) < 1000) return `${Math.round(millis)} ms`;
  if (millis < 59_950) return `${(millis / 1000).toFixed(1)} s`;
  const seconds = Math.round(millis / 1000);
  if (seconds < 600) return twoUnits(seconds, "min", "s");
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : twoUnits(minutes, "h", "min");
}

/**
 * Such as "2 min 5 s", or "2 min" if nothing remains.
 * @param {number} value In the small unit, of which 60 make the large one.
 * @param {string} large
 * @param {string} small
 */
function twoUnits(value, large, small) {
  const whole = `${Math.floor(value / 60)} ${large}`;
  return value % 60 === 0 ? whole : `${whole} ${value % 60} ${small}`;
}

/** @param {number} millis */
export function ago(millis) {
  const seconds = Math.max(0, Math.floor(millis / 1000));
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  return `${Math.floor(seconds / 3600)} h ago`;
}

/**
 * @param {number} millis Since 1970.
 * @param {"short" | "medium"} timeStyle
 */
export function clock(millis, timeStyle = "short") {
  return new Date(millis).toLocaleTimeString(undefined, { timeStyle, hourCycle: "h23" });
}

/**
 * A circuit's id without its key's digest.
 * @param {string} circuit
 */
export function circuitName(circuit) {
  return circuit.replace(/-[0-9a-f]+$/, "");
}

/**
 * The start of a job's id, and its generation unless that is the first.
 * @param {string} id
 */
export function shortId(id) {
  return id.replace(/^(.{10}).*(-\d+)$/, "$1$2").replace(/-1$/, "");
}

/**
 * Such as "f01001 / 12", as far as the job knows its sector.
 * @param {Job} job
 */
export function sectorName({ miner, sector }) {
  return [miner, sector].filter((part) => part !== undefined).join(" / ");
}

/**
 * A waiting job's place, and when it should be done.
 * @param {Job} job
 */
export function outlook({ place, estimated_end_ms: end, submitted_at_ms, timings }) {
  if (place === undefined) return "";
  const where = place === 1 ? "next in line" : `number ${count(place)} in line`;
  const left = end === undefined ? null : Math.max(1000, end - submitted_at_ms - timings.total_ms);
  return left === null
    ? `${where}, but no worker holds its key`
    : `${where}, done in about ${duration(Math.round(left / 1000) * 1000)}`;
}

/** @param {number} amount In the operator's currency. */
export function price(amount) {
  return amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 3 });
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${(100 * fraction).toFixed(2)}%`;
}
