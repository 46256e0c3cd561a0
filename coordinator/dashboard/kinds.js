// The kinds of proof, and which of a coordinator's circuits are in use.

/** @type {[ProofKind, string][]} */
const TITLES = [
  ["porep", "PoRep"],
  ["snap", "SnapDeals"],
  ["window-post", "WindowPoSt"],
  ["winning-post", "WinningPoSt"],
];

/**
 * The kind whose name a circuit's id starts with. Any other circuit is a PoRep's.
 * @param {string} circuit
 * @returns {ProofKind}
 */
function kindOf(circuit) {
  return TITLES.find(([kind]) => circuit.startsWith(`${kind}-`))?.[0] ?? "porep";
}

/** @param {string} circuit */
export function isPost(circuit) {
  return kindOf(circuit).endsWith("-post");
}

/**
 * The kinds of some circuits, each once and with its title.
 * @param {string[]} circuits
 */
export function kindsOf(circuits) {
  return TITLES.filter(([kind]) => circuits.some((circuit) => kindOf(circuit) === kind));
}

/**
 * The titles of those kinds, such as "PoRep, SnapDeals".
 * @param {string[]} circuits
 */
export function kindTitles(circuits) {
  const titles = kindsOf(circuits).map(([, title]) => title);
  return titles.join(", ");
}

/**
 * The circuits of PoRep, and those that have or have had a worker or a job. A coordinator accepts
 * each kind whose verifying key is in its folder, whether or not anybody means to use it.
 * @param {Snapshot} snapshot
 */
export function circuitsInUse({ queue, workers }) {
  return queue.circuits.filter(
    (c) =>
      kindOf(c.circuit) === "porep" ||
      c.workers + c.queued + c.running > 0 ||
      c.pace_ms !== null ||
      workers?.some((worker) => worker.circuits.includes(c.circuit)),
  );
}
