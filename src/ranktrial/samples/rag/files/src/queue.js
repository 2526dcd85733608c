import { afterFailure } from "./backoff.js";
import { Journal, codedError } from "./journal.js";

const MAX_PAYLOAD_BYTES = 64 * 1024;
const DAY_MS = 24 * 60 * 60 * 1000;

const unfinished = (job) => job.state === "waiting" || job.state === "active";

/** Highest priority first, then the earliest runAt, then the lowest id. */
function claimOrder(a, b) {
  return b.priority - a.priority || a.runAt - b.runAt || a.id - b.id;
}

export class Queue {
  constructor(directory, { sync = true, now = Date.now, random = Math.random } = {}) {
    this.now = now;
    this.random = random;
    this.jobs = new Map();
    this.lastId = 0;
    this.journal = directory === null ? null : new Journal(directory, sync);
    for (const record of this.journal?.open() ?? []) this.apply(record);
  }

  apply(record) {
    this.lastId = Math.max(this.lastId, record.id);
    if (record.removed) this.jobs.delete(record.id);
    else this.jobs.set(record.id, record);
  }

  // Write first and update memory second. If the disk is full, append throws
  // and the caller sees the error while the in-memory state stays as it was.
  save(record) {
    this.journal?.append(record);
    this.apply(record);
    return record;
  }

  add(name, payload = null, options = {}) {
    const encoded = JSON.stringify(payload);
    if (Buffer.byteLength(encoded) > MAX_PAYLOAD_BYTES) {
      throw codedError("E_PAYLOAD", `payload of ${name} is over ${MAX_PAYLOAD_BYTES} bytes`);
    }
    const key = options.key?.normalize("NFC");
    if (key !== undefined) {
      const twin = this.list().find((job) => job.key === key && unfinished(job));
      if (twin) return twin.id;
    }
    return this.save({
      id: this.lastId + 1,
      name,
      key,
      payload: JSON.parse(encoded),
      state: "waiting",
      attempts: 0,
      maxAttempts: options.maxAttempts ?? 5,
      priority: options.priority ?? 0,
      runAt: options.runAt ?? this.now() + (options.delayMs ?? 0),
    }).id;
  }

  list(state) {
    return [...this.jobs.values()].filter((job) => !state || job.state === state);
  }

  claim(names, leaseMs) {
    const now = this.now();
    for (const job of this.list("active")) {
      if (job.leaseUntil <= now) this.fail(job, new Error("lease expired"));
    }
    const [job] = this.list("waiting")
      .filter((each) => each.runAt <= now && names.includes(each.name))
      .sort(claimOrder);
    if (!job) return null;
    const attempts = job.attempts + 1;
    return this.save({ ...job, state: "active", attempts, leaseUntil: now + leaseMs });
  }

  // The attempt number acts as a fencing token. A handler that outlived its
  // lease holds an old number, so its late result cannot overwrite a newer run.
  holds(job) {
    const current = this.jobs.get(job.id);
    return current?.state === "active" && current.attempts === job.attempts;
  }

  renew(job, leaseMs) {
    if (this.holds(job)) this.save({ ...job, leaseUntil: this.now() + leaseMs });
  }

  complete(job) {
    if (this.holds(job)) this.save({ ...job, state: "done", finishedAt: this.now() });
  }

  fail(job, error) {
    if (!this.holds(job)) return null;
    return this.save({ ...job, ...afterFailure(job, error, this.now(), this.random) });
  }

  cancel(id) {
    if (this.jobs.get(id)?.state !== "waiting") return false;
    this.save({ id, removed: true });
    return true;
  }

  revive(id) {
    const job = this.jobs.get(id);
    if (job?.state !== "dead") return false;
    this.save({ ...job, state: "waiting", attempts: 0, runAt: this.now() });
    return true;
  }

  stats() {
    const stats = { waiting: 0, active: 0, done: 0, dead: 0, lagMs: 0 };
    for (const job of this.jobs.values()) {
      stats[job.state] += 1;
      if (job.state === "waiting") stats.lagMs = Math.max(stats.lagMs, this.now() - job.runAt);
    }
    return stats;
  }

  compact(keepDoneMs = DAY_MS) {
    for (const job of this.list("done")) {
      if (job.finishedAt < this.now() - keepDoneMs) this.jobs.delete(job.id);
    }
    // Lead with a tombstone for the highest id, so that ids are never reused
    // after a restart even when every job has been dropped.
    this.journal?.rewrite([{ id: this.lastId, removed: true }, ...this.jobs.values()]);
  }

  close() {
    this.journal?.close();
  }
}
