import { EventEmitter } from "node:events";

const DEFAULTS = { concurrency: 4, pollMs: 250, leaseMs: 30000, timeoutMs: 300000 };

export class Worker extends EventEmitter {
  constructor(queue, handlers, options = {}) {
    super();
    this.queue = queue;
    this.handlers = handlers;
    this.options = { ...DEFAULTS, ...options };
    this.running = new Map(); // AbortController -> promise of the run
    this.timer = null;
    if (!Number.isInteger(this.options.concurrency) || this.options.concurrency < 1) {
      throw new RangeError("concurrency must be a positive integer");
    }
  }

  /** Begin polling. Calling it on a worker that is already started does nothing. */
  start() {
    if (this.timer) return;
    this.timer = setInterval(() => this.fill(), this.options.pollMs);
    this.fill();
  }

  next() {
    return this.queue.claim(Object.keys(this.handlers), this.options.leaseMs);
  }

  fill() {
    while (this.timer && this.running.size < this.options.concurrency) {
      const job = this.next();
      if (!job) return;
      const controller = new AbortController();
      // Refill as soon as a slot frees up instead of waiting for the next poll,
      // so that pollMs does not limit throughput while there is a backlog.
      const run = this.run(job, controller).finally(() => {
        this.running.delete(controller);
        setImmediate(() => this.fill());
      });
      this.running.set(controller, run);
    }
  }

  async run(job, controller) {
    const { leaseMs, timeoutMs } = this.options;
    const heartbeat = setInterval(() => this.queue.renew(job, leaseMs), leaseMs / 3);
    const deadline = setTimeout(() => controller.abort(new Error("timed out")), timeoutMs);
    const began = performance.now();
    this.emit("started", job);
    try {
      // The handler gets a copy of the payload: whatever it changes, a retry
      // starts from the original. The context has the id, attempt and signal.
      const context = { id: job.id, attempt: job.attempts, signal: controller.signal };
      await this.handlers[job.name](structuredClone(job.payload), context);
    } catch (thrown) {
      const error = thrown instanceof Error ? thrown : new Error(String(thrown));
      const updated = this.queue.fail(job, error);
      this.emit("failed", job, error);
      if (updated?.state === "dead") this.emit("dead", updated, error);
      return;
    } finally {
      clearInterval(heartbeat);
      clearTimeout(deadline);
    }
    this.queue.complete(job);
    this.emit("completed", job, performance.now() - began);
  }

  /** Run ready jobs one at a time until there are none left. */
  async drain() {
    for (let job = this.next(); job; job = this.next()) {
      await this.run(job, new AbortController());
    }
  }

  async stop({ graceMs = 10000 } = {}) {
    clearInterval(this.timer);
    this.timer = null;
    const grace = setTimeout(() => {
      for (const controller of this.running.keys()) {
        controller.abort(new Error("worker is stopping"));
      }
    }, graceMs);
    await Promise.allSettled(this.running.values());
    clearTimeout(grace);
  }
}
