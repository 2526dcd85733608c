import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

export function codedError(code, message) {
  return Object.assign(new Error(message), { code });
}

// The first eight hex digits of SHA-256. This detects accidental damage only:
// anyone who can edit the file can also compute a matching checksum.
function checksum(text) {
  return createHash("sha256").update(text).digest("hex").slice(0, 8);
}

function encode(record) {
  const json = JSON.stringify(record);
  return `${checksum(json)} ${json}\n`;
}

// Signal 0 delivers nothing and only reports whether the process exists.
// EPERM means that it exists but belongs to another user.
function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return true;
  } catch (error) {
    return error.code === "EPERM";
  }
}

export class Journal {
  constructor(directory, sync) {
    this.directory = directory;
    this.file = path.join(directory, "journal.log");
    this.lockFile = path.join(directory, "lock");
    this.sync = sync;
  }

  lock() {
    if (fs.existsSync(this.lockFile)) {
      const owner = Number(fs.readFileSync(this.lockFile, "utf8"));
      if (owner > 0 && isAlive(owner)) {
        throw codedError("E_LOCKED", `queue is in use by process ${owner}`);
      }
      fs.rmSync(this.lockFile);
    }
    fs.writeFileSync(this.lockFile, String(process.pid), { flag: "wx" });
  }

  /** Take the lock and return every record, oldest first. */
  open() {
    fs.mkdirSync(this.directory, { recursive: true });
    this.lock();
    const bytes = fs.existsSync(this.file) ? fs.readFileSync(this.file) : Buffer.alloc(0);
    // Anything after the last newline is a torn write. Drop it.
    const end = bytes.lastIndexOf("\n") + 1;
    if (end < bytes.length) fs.truncateSync(this.file, end);
    this.fd = fs.openSync(this.file, "a", 0o600);
    const lines = bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
    return lines.map((line, index) => {
      const json = line.slice(9);
      if (checksum(json) !== line.slice(0, 8)) {
        this.close();
        throw codedError("E_CORRUPT", `bad checksum on line ${index + 1}`);
      }
      return JSON.parse(json);
    });
  }

  append(record) {
    fs.writeFileSync(this.fd, encode(record));
    if (this.sync) fs.fsyncSync(this.fd);
  }

  // Build the new journal beside the old one, flush it, then rename it into
  // place. The rename is atomic, so a crash leaves one whole file or the other.
  rewrite(records) {
    const temporary = path.join(this.directory, "journal.tmp");
    fs.writeFileSync(temporary, records.map(encode).join(""), { mode: 0o600, flush: true });
    fs.closeSync(this.fd);
    fs.renameSync(temporary, this.file);
    this.fd = fs.openSync(this.file, "a");
  }

  close() {
    fs.closeSync(this.fd);
    fs.rmSync(this.lockFile, { force: true });
  }
}
