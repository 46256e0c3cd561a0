// The API's bodies, as far as the dashboard reads them: see common/src/api/.

type Priority = "low" | "normal" | "high" | "critical";

type ProofKind = "porep" | "snap" | "window-post" | "winning-post";

interface Caller {
  account: string | null;
  role: "submitter" | "worker" | "viewer" | "admin";
  version: string;
  /** A coordinator of release 0.1.0 sends neither of these. */
  limits?: Limits;
  cluster_hidden?: boolean;
}

interface Limits {
  weight?: number;
  max_priority?: Priority;
  max_open_jobs?: number;
  miners?: string[];
  expires?: string;
}

interface Token {
  name: string;
  role: Caller["role"];
  limits: Limits;
  source: "file" | "state";
  rotating: boolean;
}

interface Submitter {
  name: string;
  weight: number;
  share: number | null;
  open_jobs: number;
  queued: number;
  running: number;
  oldest_queued_ms: number | null;
}

interface UsageRow {
  day: string;
  account: string;
  proof_kind: ProofKind;
  jobs: number;
  time_ms: number;
  waited_ms: number;
  cost: number | null;
}

interface Usage {
  from: string;
  to: string;
  rows: UsageRow[];
}

interface Accounts {
  submitters: Submitter[];
  usage: Usage;
}

interface Depth {
  circuit: string;
  queued_by_priority: Record<Priority, number>;
  running: number;
  workers: number;
  pace_ms: number | null;
}

interface CircuitQueue extends Depth {
  queued: number;
  test_key: boolean;
  wanted_workers: number;
  clear_ms: number | null;
  oldest_queued_ms: number | null;
  sectors_per_hour: number;
}

interface Queue {
  circuits: CircuitQueue[];
  wanted_workers: number;
  clear_within_ms: number;
  at_ms: number;
}

interface Sample {
  at_ms: number;
  circuits: Depth[];
}

interface QueueHistory {
  step_ms: number;
  samples: Sample[];
}

interface Attempt {
  number: number;
  worker: string;
  worker_name: string;
  started_at_ms: number;
  ended_at_ms: number | null;
  outcome: string | null;
  detail: string | null;
  stages: Record<string, number> | null;
}

interface Partition {
  index: number;
  state: "queued" | "proving" | "done" | "dropped";
  attempts: Attempt[];
}

interface Job {
  id: string;
  state: "queued" | "proving" | "done" | "failed" | "cancelled";
  detail: string | null;
  priority: Priority;
  submitter: string;
  kind: string;
  circuit: string;
  label?: string;
  miner?: string;
  sector?: number;
  wanted_by_ms?: number;
  place?: number;
  estimated_end_ms?: number;
  test_key: boolean;
  submitted_at_ms: number;
  timings: { intake_ms: number; queued_ms: number; proving_ms: number; total_ms: number };
  partitions: Partition[];
}

interface JobPage {
  jobs: Job[];
  next: string | null;
  /** Why the coordinator refused a search. */
  refusal?: string | undefined;
}

interface FleetWorker {
  id: string;
  name: string;
  account: string;
  standing: "active" | "drained" | "quarantined" | "gone";
  detail: string | null;
  circuits: string[];
  devices: string[];
  /** A coordinator of release 0.1.0 behind the same address does not send this. */
  failed_devices?: number[];
  /** Nor this. It is set until the worker is ready for work. */
  starting?: { step: string; percent: number | null } | null;
  price_per_hour?: number | null;
  version: string;
  running: number;
  proved: number;
  failed: number;
  last_seen_ms: number;
  pace_ms: Record<string, number>;
}

/** The answers from one refresh. */
interface Snapshot {
  caller: Caller;
  queue: Queue;
  page: JobPage;
  /** Null for a token that may not see the fleet. */
  workers: FleetWorker[] | null;
}

/** What the user has chosen to look at. */
interface Choices {
  minutes: number;
  /** Where the pointer is over the chart, from 0 to 1. */
  pointer: number | null;
  /** The states of the jobs to list, or "" for all. */
  states: string;
  /** The kind of the jobs to list, or "" for all. */
  kind: string;
  /** The cursor of each page of jobs after the first, up to the one shown. */
  cursors: string[];
  wholeFleet: boolean;
  /** The text to search for, or "". */
  wanted: string;
  /** How many days of usage to show. */
  days: number;
}

type Child = Node | string | null | false;
