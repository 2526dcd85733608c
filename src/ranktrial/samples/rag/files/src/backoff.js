// Decides what becomes of a job after a failed attempt. Nothing here reads the
// clock or the disk: the time and the source of randomness are passed in.

const BASE_DELAY_MS = 2000;
const MAX_DELAY_MS = 60 * 60 * 1000;
const MAX_MESSAGE_LENGTH = 500;

/** Thrown by a handler to say that another attempt would be pointless. */
export class PermanentError extends Error {
  constructor(message, options) {
    super(message, options);
    this.name = "PermanentError";
  }
}

/**
 * Libraries often wrap the errors that pass through them, so follow the chain
 * of `cause` properties and look for a PermanentError at any level. The depth
 * is limited to ten in case the chain is circular.
 */
export function isPermanent(error) {
  for (let depth = 0; error && depth < 10; depth += 1) {
    if (error.name === "PermanentError") return true;
    error = error.cause;
  }
  return false;
}

/**
 * Exponential backoff with jitter.
 *
 * @param {number} attempt the attempt that has just failed, counted from 1
 * @param {() => number} random returns a number from 0 to 1
 * @returns {number} whole milliseconds to wait
 */
export function backoffMs(attempt, random) {
  const longest = Math.min(BASE_DELAY_MS * 2 ** (attempt - 1), MAX_DELAY_MS);
  return Math.round(longest * (0.5 + random() / 2));
}

/**
 * The delay that the handler asked for, or null. A Retry-After header can hold
 * a date, which Number() turns into NaN; such values and negative ones are
 * ignored, and the ordinary backoff applies.
 */
function requestedDelayMs(error) {
  const delay = error.retryAfterMs;
  return Number.isFinite(delay) && delay >= 0 ? delay : null;
}

/** Keep the journal small when an error message quotes a whole response body. */
function summarise(error) {
  return [...String(error.message)].slice(0, MAX_MESSAGE_LENGTH).join("");
}

/**
 * The fields to change on a job whose handler has failed.
 *
 * @param {object} job the job as it was claimed
 * @param {Error} error what the handler threw
 * @param {number} now milliseconds since the epoch
 * @param {() => number} random the source of jitter
 */
export function afterFailure(job, error, now, random) {
  const lastError = summarise(error);
  if (isPermanent(error) || job.attempts >= job.maxAttempts) {
    return { state: "dead", lastError, finishedAt: now };
  }
  const delay = requestedDelayMs(error) ?? backoffMs(job.attempts, random);
  return { state: "waiting", lastError, runAt: now + delay };
}
