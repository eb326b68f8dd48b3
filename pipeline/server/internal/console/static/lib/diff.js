// Compares two texts by line, with Myers's algorithm.

// Past this many edits, the memory that the search needs is not worth the result.
const maxEdits = 2000;

const split = (text) => (text === "" ? [] : text.replace(/\n$/, "").split("\n"));

/** diff returns the lines of both texts as {sign, text, a, b}: " ", "-" or "+", and the line's numbers. */
export function diff(before, after) {
  const a = split(before), b = split(after);
  let i = 0, j = 0;
  return [...(script(a, b) ?? "-".repeat(a.length) + "+".repeat(b.length))].map((sign) => ({
    sign, text: sign === "+" ? b[j] : a[i], a: sign === "+" ? "" : ++i, b: sign === "-" ? "" : ++j,
  }));
}

// script returns the signs of a shortest edit. rounds[d][n] is how far into a one gets
// with d edits, of which n are removals.
function script(a, b) {
  const rounds = [];
  const adds = (d, n) => n === 0 || (n < d && rounds[d - 1][n - 1] < rounds[d - 1][n]);
  const start = (d, n) => (d === 0 ? 0 : adds(d, n) ? rounds[d - 1][n] : rounds[d - 1][n - 1] + 1);
  for (let d = 0; d <= maxEdits; d++) {
    rounds.push(new Int32Array(d + 1));
    for (let n = 0; n <= d; n++) {
      let x = start(d, n), y = x + d - 2 * n;
      while (x < a.length && y < b.length && a[x] === b[y]) x++, y++;
      rounds[d][n] = x;
      if (x < a.length || y < b.length) continue;
      let signs = "";
      for (; d >= 0; d--) {
        signs = (d === 0 ? "" : adds(d, n) ? "+" : "-") + " ".repeat(rounds[d][n] - start(d, n)) + signs;
        if (d > 0 && !adds(d, n)) n--;
      }
      return signs;
    }
  }
  return null;
}

/** fold replaces each run of lines that are far from any change with {skipped: N}. */
export function fold(lines, context = 3) {
  const out = [];
  lines.forEach((line, i) => {
    if (lines.slice(Math.max(0, i - context), i + context + 1).some((near) => near.sign !== " ")) out.push(line);
    else if (out.at(-1)?.skipped) out.at(-1).skipped++;
    else out.push({ skipped: 1 });
  });
  return out;
}
