// The page's state, the loop that refreshes it, and what each click does.

import * as actions from "./actions.js";
import * as api from "./api.js";
import { chart } from "./chart.js";
import { button, byId, h, show } from "./dom.js";
import { fleet } from "./fleet.js";
import { circuitName, clock } from "./format.js";
import { jobs } from "./jobs.js";
import { circuitsInUse, isPost } from "./kinds.js";
import { own } from "./own.js";
import { circuits, figures } from "./queue.js";
import { submitters } from "./submitters.js";
import { details } from "./timeline.js";
import * as tokenActions from "./token-actions.js";
import { tokens } from "./tokens.js";

const REFRESH_MS = 1000;
/** The chart's history, the submitters and the coordinator's readiness are fetched only this often. */
const SLOW_REFRESH_MS = 10_000;

/** @type {Choices} */
const choices = {
  minutes: 15,
  pointer: null,
  states: "",
  kind: "",
  cursors: [],
  wholeFleet: false,
  wanted: "",
  days: 31,
};

/** The latest answers from the coordinator. */
const known = {
  /** @type {Snapshot | null} */
  snapshot: null,
  /** @type {QueueHistory | null} */
  history: null,
  /** @type {string | null} Why the coordinator is not ready. */
  outage: null,
  /** @type {string | null} Why the last refresh failed, which leaves the snapshot stale. */
  error: null,
  /** @type {{id: string, job: Job | string} | null} */
  opened: null,
  /** @type {Accounts | string | null} */
  accounts: null,
  /** @type {Token[] | string | null} */
  tokens: null,
  needsToken: false,
};

const part = (/** @type {string} */ id) => byId(id, HTMLElement);
const jobDialog = byId("job", HTMLDialogElement);
const searchInput = byId("wanted", HTMLInputElement);
const tokenInput = byId("token", HTMLInputElement);

function openedId() {
  return location.hash.match(/^#job\/([\w-]+)$/)?.[1] ?? null;
}

/**
 * The pages that this caller has, each as its element's id and its title.
 * @param {Caller} caller
 */
function pagesOf({ role, account }) {
  const pages = [
    ["board", "Overview"],
    ["submitters", role === "submitter" ? "Usage" : "Submitters"],
  ];
  return role === "admin" && account !== null ? [...pages, ["tokens", "Tokens"]] : pages;
}

/** @param {Caller} caller */
function openedPage(caller) {
  return pagesOf(caller).find(([id]) => location.hash === `#/${id}`)?.[0] ?? "board";
}

/** @param {Caller} caller */
function navigation(caller) {
  return pagesOf(caller).map(([id, title = ""]) =>
    h("a", { href: `#/${id}`, "aria-current": id === openedPage(caller) && "page" }, title),
  );
}

function session() {
  const caller = known.snapshot?.caller;
  if (known.needsToken) return [];
  const status = known.error
    ? h("span.connection.lost", {}, "Retrying")
    : h("span.connection", {}, "Live");
  if (!caller) return [known.error ? status : h("span.muted", {}, "Connecting…")];
  return [
    status,
    h("span.muted.optional", {}, `v${caller.version}`),
    h(
      "span.muted.clipped",
      {},
      caller.account ? `${caller.account} (${caller.role})` : "open to all",
    ),
    api.hasToken() && button("Sign out", "signOut"),
  ];
}

function banners() {
  const { snapshot, error, outage } = known;
  const names = (/** @type {CircuitQueue[]} */ circuits) =>
    circuits.map(({ circuit }) => circuitName(circuit)).join(", ");
  const withTestKey = names(snapshot?.queue.circuits.filter((c) => c.test_key) ?? []);
  const inUse = snapshot ? circuitsInUse(snapshot) : [];
  const unserved = names(inUse.filter((c) => isPost(c.circuit) && c.workers === 0));
  const stale = snapshot ? ` The data shown is from ${clock(snapshot.queue.at_ms, "medium")}.` : "";
  /** @type {(look: string, title: string, text: string) => Element} */
  const banner = (look, title, text) =>
    h(`p.banner.${look}`, {}, h("strong", {}, title), ` ${text}`);
  return [
    error !== null && banner("error", "No live data.", error + stale),
    error === null && outage !== null && banner("error", "The coordinator is not ready.", outage),
    unserved !== "" &&
      banner("error", "A PoSt would be missed.", `No active worker holds the key of ${unserved}.`),
    withTestKey !== "" &&
      banner("warn", "Test keys are in use.", `The chain rejects proofs of ${withTestKey}.`),
  ];
}

function render() {
  const { snapshot, opened } = known;
  show(part("session"), session());
  show(part("banners"), banners());
  if (part("sign-in").hidden === known.needsToken) {
    part("sign-in").hidden = !known.needsToken;
    tokenInput.focus();
  }
  show(part("pages"), snapshot ? navigation(snapshot.caller) : []);
  for (const page of document.querySelectorAll("main")) {
    page.hidden = snapshot === null || page.id !== openedPage(snapshot.caller);
    page.classList.toggle("stale", known.error !== null);
  }
  const id = openedId();
  if (snapshot === null || id === null) jobDialog.close();
  if (snapshot === null) return;

  part("board").classList.toggle("own-only", snapshot.caller.cluster_hidden === true);
  show(part("own"), own(known.accounts, snapshot));
  show(part("figures"), figures(snapshot));
  show(part("chart"), chart(snapshot.queue, known.history, choices));
  show(part("circuits"), circuits(snapshot));
  show(part("jobs"), jobs(snapshot, choices));
  show(part("fleet"), fleet(snapshot, choices));
  show(part("submitters"), submitters(known.accounts ?? "Loading…", snapshot.caller, choices));
  show(part("tokens"), tokens(known.tokens ?? "Loading…", snapshot.queue.at_ms));
  if (id !== null) {
    show(jobDialog, details(id, opened?.id === id ? opened.job : "Loading…", snapshot.caller));
    if (!jobDialog.open) jobDialog.showModal();
  }
}

/** @param {string} refusal */
function askForToken(refusal) {
  api.setToken(null);
  Object.assign(known, {
    snapshot: null,
    opened: null,
    accounts: null,
    tokens: null,
    error: null,
    outage: null,
    needsToken: true,
  });
  part("refusal").textContent = refusal;
  searchInput.value = "";
  Object.assign(choices, { wanted: "", cursors: [] });
  slowRoundAt = -Infinity;
}

let round = 0;
let timer = 0;
let slowRoundAt = -Infinity;

/** Fetches the page's data and schedules the next refresh. Answers to an older call are ignored. */
async function refresh() {
  clearTimeout(timer);
  const thisRound = ++round;
  const id = openedId();
  const isSlowRound = performance.now() - slowRoundAt >= SLOW_REFRESH_MS;
  try {
    const [snapshot, job, history, outage] = await Promise.all([
      api.snapshot(choices),
      id && api.job(id).catch(api.describe),
      isSlowRound ? api.history(choices.minutes) : known.history,
      isSlowRound ? api.outage() : known.outage,
    ]);
    const { caller, queue } = snapshot;
    const needsAccounts = caller.role === "submitter" || openedPage(caller) === "submitters";
    const accounts =
      needsAccounts && isSlowRound ? await api.accounts(choices.days, queue.at_ms) : known.accounts;
    const tokens = openedPage(caller) === "tokens" ? await api.tokens() : null;
    if (thisRound !== round) return;
    if (isSlowRound) slowRoundAt = performance.now();
    const opened = id && job ? { id, job } : null;
    Object.assign(known, {
      snapshot,
      opened,
      history,
      outage,
      accounts,
      tokens,
      error: null,
      needsToken: false,
    });
  } catch (error) {
    if (thisRound !== round) return;
    if (error instanceof api.ApiError && [401, 403].includes(error.status)) {
      askForToken(api.hasToken() ? api.describe(error) : "");
    } else {
      known.error = api.describe(error);
    }
  }
  const keepsRefreshing = !document.hidden && (!known.needsToken || api.hasToken());
  if (keepsRefreshing) timer = setTimeout(refresh, REFRESH_MS);
  render();
}

function closeJob() {
  if (openedId() !== null) history.replaceState(null, "", location.pathname);
}

/** @param {(worker: FleetWorker) => Promise<unknown>} action */
function onWorker(action) {
  return (/** @type {string} */ id) => {
    const worker = known.snapshot?.workers?.find((worker) => worker.id === id);
    return worker && action(worker);
  };
}

/** @type {Record<string, (value: string) => unknown>} */
const ACTIONS = {
  span(minutes) {
    choices.minutes = Number(minutes);
    slowRoundAt = -Infinity;
  },
  days(days) {
    choices.days = Number(days);
    slowRoundAt = -Infinity;
  },
  filter: (states) => Object.assign(choices, { states, cursors: [] }),
  kind: (kind) => Object.assign(choices, { kind, cursors: [] }),
  older: (cursor) => choices.cursors.at(-1) !== cursor && choices.cursors.push(cursor),
  newer: () => choices.cursors.pop(),
  fleet: () => Object.assign(choices, { wholeFleet: !choices.wholeFleet }),
  close() {
    closeJob();
    render();
  },
  signOut: () => askForToken(""),
  cancel: actions.cancel,
  download: (id) => actions.download(`${api.jobPath(id)}/proof`, `${id}.proof`),
  downloadUsage() {
    const path = api.usagePath(choices.days, known.snapshot?.queue.at_ms ?? Date.now());
    return actions.download(`${path}&format=csv`, "usage.csv");
  },
  editToken(name) {
    const all = Array.isArray(known.tokens) ? known.tokens : [];
    return tokenActions.edit(all.findLast((token) => token.name === name));
  },
  rotate: tokenActions.rotate,
  finishRotation: (name) => tokenActions.dropSecret(name, "old"),
  undoRotation: (name) => tokenActions.dropSecret(name, "new"),
  revoke: tokenActions.revoke,
  drain: onWorker(actions.drain),
  release: onWorker(actions.release),
};

document.addEventListener("click", async ({ target }) => {
  const { action, value = "" } = target instanceof HTMLButtonElement ? target.dataset : {};
  if (action === undefined) return;
  await ACTIONS[action]?.(value);
  await refresh();
});

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = tokenInput.value.trim();
  tokenInput.value = "";
  // `fetch` rejects a header with other characters, which would look like a network error.
  if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token.");
  api.setToken(token);
  return refresh();
});

function search() {
  Object.assign(choices, { wanted: searchInput.value.trim(), cursors: [] });
  return refresh();
}

part("search").addEventListener("submit", (event) => {
  event.preventDefault();
  return search();
});
searchInput.addEventListener("input", () => searchInput.value === "" && search());

for (const type of /** @type {const} */ (["pointermove", "pointerleave"])) {
  part("chart").addEventListener(type, ({ target, clientX }) => {
    const area = target instanceof Element && target.closest(".area")?.getBoundingClientRect();
    choices.pointer = area ? (clientX - area.left) / area.width : null;
    if (known.snapshot) show(part("chart"), chart(known.snapshot.queue, known.history, choices));
  });
}

jobDialog.addEventListener("close", closeJob);
window.addEventListener("hashchange", () => {
  slowRoundAt = -Infinity;
  render();
  refresh();
});
document.addEventListener("visibilitychange", refresh);

render();
refresh();
