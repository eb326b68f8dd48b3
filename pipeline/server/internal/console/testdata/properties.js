// Seeded checks of the console's algorithms. Each returns its first counterexample, or nothing.

let seed = 1;
const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
const some = (most, make) => Array.from({ length: below(most + 1) }, (_, i) => make(i));
const pick = (...choices) => choices[below(choices.length)];

// A diff holds both texts, and keeps as many lines as their longest common subsequence.
async function diffIsShortest() {
  const { diff } = await import("/console/lib/diff.js");
  const side = (lines, other) => lines.filter(({ sign }) => sign !== other).map(({ text }) => text).join();
  for (let round = 0; round < 3000; round++) {
    const [a, b] = [0, 1].map(() => some(14, () => pick("a", "b", "c", "")));
    const lines = diff(...[a, b].map((text) => text.map((line) => line + "\n").join("")));
    let row = Array(b.length + 1).fill(0);
    for (const line of a) row = b.reduce((next, other, j) => [...next, line === other ? row[j] + 1 : Math.max(row[j + 1], next[j])], [0]);
    const kept = lines.filter(({ sign }) => sign === " ").length;
    if (kept !== row.at(-1) || lines.length !== a.length + b.length - kept || side(lines, "+") !== a.join() || side(lines, "-") !== b.join()) return JSON.stringify([a, b]);
  }
  const [a, b] = ["a", "b"].map((letter) => Array.from({ length: 3000 }, (_, i) => letter + i));
  const lines = diff(a.join("\n"), b.join("\n"));
  if (side(lines, "+") !== a.join() || side(lines, "-") !== b.join()) return "texts with nothing in common";
}

// The browser's own JSON is the reference.
async function eventsStayText() {
  const { oneLine, parseRecords, pretty } = await import("/console/lib/json.js");
  const text = () => pick("event", '"event":', "a b", "\\", '\\"', "{[,:]}", "é\n\u2028", "");
  const value = (depth) => pick(text, () => below(99) / 4 - 9, () => null, () => true,
    () => some(depth, () => value(depth - 1)), () => Object.fromEntries(some(depth, () => [text(), value(depth - 1)])))();
  for (let round = 0; round < 3000; round++) {
    const event = value(4), flat = JSON.stringify(event), indented = JSON.stringify(event, null, 2);
    const list = (event) => ({ list: [{ event, text: "event" }, { error: { event: 1 }, event }, {}] });
    const parsed = parseRecords(JSON.stringify(list(event), null, below(2)));
    if (pretty(flat) !== indented || oneLine(indented) !== flat || JSON.stringify(parsed) !== JSON.stringify(list(flat))) return flat;
  }
}

// Edges run to the right, and nothing lies on a node, be it another node or a passing edge.
async function graphsAreReadable() {
  const [{ graph }, { layout }] = await Promise.all([import("/console/lib/graph.js"), import("/console/lib/layout.js")]);
  const stream = (name, source) => ({ name, source, status: {} });
  const job = (name, streams, sinks, state = "running") => ({ name, streams, sinks, status: { runtime_status: state } });
  const streams = [0, 1, 2, 3, 4].map((i) => stream(`s${i}`, i < 2 ? { type: "http" } : { type: "memory", topic: `${i}/+` }));
  for (let round = 0; round < 500; round++) {
    const jobs = some(14, (i) => {
      const reads = [...new Set(some(2, () => below(5)))];
      return job(`j${i}`, reads.map((n) => `s${n}`), some(3, () => ({ type: "memory", topic: `${Math.max(0, ...reads) + 1 + below(3)}/${below(2)}` })));
    });
    const { nodes, edges } = graph(streams, jobs, true), { rows } = layout(nodes, edges);
    const spots = [...new Set([...nodes, ...edges.flatMap((edge) => edge.spots)])];
    const overlaps = (a) => spots.some((b) => a !== b && a.column === b.column && Math.abs(a.row - b.row) < (a.height + b.height) / 2 - 1e-6);
    if (edges.some(({ from, to }) => to.column <= from.column) || spots.some((spot) => overlaps(spot) || !(spot.row > 0 && spot.row < rows))) return JSON.stringify(jobs);
  }
  const crowd = Array.from({ length: 1000 }, (_, i) => job(`j${i}`, ["s0"], [{ type: "kafka", topic: `t${i}` }], i === 500 ? "failed" : "running"));
  const sizes = graph(streams, crowd, false).nodes.map((node) => (node.jobs ?? node.sinks ?? [0]).length).sort().join();
  if (sizes !== "1,1,1,999,999") return `1,000 jobs, of which one has failed, become nodes of the sizes ${sizes}`;
}
