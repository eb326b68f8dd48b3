// Handles events as text. Parsing one would round its large integers, and so could
// change its decision.

const tokens = (text) => text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g) ?? [];
const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";
const maxIndent = 20;

/** oneLine drops the spaces between the tokens of valid JSON. */
export const oneLine = (text) => tokens(text).join("");

/** pretty indents valid JSON. */
export function pretty(text) {
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  return tokens(text).map((token, i, all) => {
    if (opens(token) && !closes(all[i + 1])) return depth++, token + line();
    if (closes(token) && !opens(all[i - 1])) return depth--, line() + token;
    return token === "," ? token + line() : token === ":" ? ": " : token;
  }).join("");
}

/** parseRecords parses {"list": [{"event": ...}]}, but leaves each event and its values as text. */
export function parseRecords(text) {
  const out = [];
  let depth = 0, start = -1;
  for (const token of tokens(text)) {
    if (depth === 3 && start >= 0 && (token === "," || token === "}")) {
      out.push(JSON.stringify(out.splice(start).join("")));
      start = -1;
    }
    if (depth === 3 && token === ":" && ['"event"', '"values"'].includes(out.at(-1))) start = out.length + 1;
    depth += opens(token) - closes(token);
    out.push(token);
  }
  return JSON.parse(out.join(""));
}
