// The API's bodies, as far as the dashboard reads them: see common/src/api/.

type Priority = "low" | "normal" | "high" | "critical";

type ProofKind = "porep" | "snap" | "window-post" | "winning-post";

interface Caller {
  account: string | null;
  role: "submitter" | "worker" | "viewer" | "admin";
  version: string;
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
  test_key: boolean;
  submitted_at_ms: number;
  timings: { intake_ms: number; queued_ms: number; proving_ms: number; total_ms: number };
  partitions: Partition[];
}

interface JobPage {
  jobs: Job[];
  next: string | null;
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
}

type Child = Node | string | null | false;
