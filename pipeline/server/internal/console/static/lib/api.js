// Calls the server's API.

import { parseRecords } from "./json.js";
import { session } from "./session.js";

const maxTextBytes = 2 << 20;

/** Api makes calls below one path, and abandons them when its signal says so. */
export class Api {
  // The path is relative, so that a proxy may serve everything under a prefix.
  constructor(signal, path = "../v1") {
    Object.assign(this, { signal, path });
  }

  /** at descends by some names. */
  at(...names) {
    return new Api(this.signal, [this.path, ...names.map(encodeURIComponent)].join("/"));
  }

  /** send returns a successful response, or throws an error with the server's words, status and problems. */
  async send(method, { query, body } = {}) {
    const headers = { Authorization: `Bearer ${session.token}`, ...(body && { "Content-Type": "application/json" }) };
    const url = this.path + (query ? `?${new URLSearchParams(query)}` : "");
    const response = await fetch(url, { method, headers, body, signal: this.signal, cache: "no-store" }).catch((error) => {
      throw this.signal.aborted ? error : new Error("The server does not answer.");
    });
    if (response.ok) return response;
    if (response.status === 401) session.end("The server does not accept this token. It may be mistyped or revoked.");
    const reply = await response.json().catch(() => ({}));
    throw Object.assign(new Error(reply.error ?? `The server answered with status ${response.status}.`), { status: response.status, problems: reply.problems });
  }

  async get(query) { return (await this.send("GET", { query })).json(); }
  async post(body) { return (await this.send("POST", { body })).json(); }

  /** list gets a reply such as {"jobs": [...]}. */
  async list(query) { return Object.values(await this.get(query))[0] ?? []; }

  /** records is list for decisions and dead letters, whose events stay text. */
  async records() { return Object.values(parseRecords(await (await this.send("GET")).text()))[0] ?? []; }

  /** fileText gets a revision's copy of a tenant's file, or null if that is large or is not text. */
  async fileText(name, sha256) {
    const reader = (await this.at("files", ...name.split("/")).send("GET", { query: sha256 && { sha256 } })).body.getReader();
    const chunks = [];
    for (let size = 0, chunk; (chunk = (await reader.read()).value); chunks.push(chunk)) {
      if ((size += chunk.length) > maxTextBytes || chunk.includes(0)) return reader.cancel().then(() => null);
    }
    return new Blob(chunks).text();
  }
}
