// Lays a directed graph out in columns, from left to right.

const sweeps = 4;
// An edge that crosses a column takes this much of a row there, so that it passes no node.
const laneHeight = 0.4;

const mean = (spots) => spots.reduce((total, spot) => total + spot.row, 0) / spots.length;

/**
 * layout gives each node a column and a row, which may be a fraction, and each edge the
 * spots that it runs through. It returns the numbers of columns and rows.
 */
export function layout(nodes, edges) {
  for (const node of nodes) Object.assign(node, { column: node.stream ? 0 : 1, height: 1, before: [], after: [] });
  // The bound ends the loop on a cycle, which bundling jobs can make.
  for (let moved = true, round = 0; moved && round < 12; round++) {
    moved = false;
    for (const { from, to } of edges) if (to.column <= from.column) [to.column, moved] = [from.column + 1, true];
  }
  for (const edge of edges) {
    edge.spots = [edge.from];
    for (let column = edge.from.column + 1; column <= edge.to.column; column++) {
      const spot = column === edge.to.column ? edge.to : { column, height: laneHeight, before: [], after: [] };
      edge.spots.at(-1).after.push(spot);
      spot.before.push(edge.spots.at(-1));
      edge.spots.push(spot);
    }
  }
  let rows = 0;
  for (const island of islands(nodes)) rows = arrange(island, rows);
  return { columns: Math.max(...nodes.map((node) => node.column)) + 1, rows };
}

// islands returns the connected parts, largest first.
function islands(nodes) {
  const seen = new Set(), found = [];
  for (const node of nodes) {
    if (seen.has(node)) continue;
    const island = new Set([node]);
    for (const spot of island) for (const next of [...spot.before, ...spot.after]) island.add(next);
    island.forEach((spot) => seen.add(spot));
    found.push([...island]);
  }
  return found.sort((a, b) => b.length - a.length);
}

// arrange moves each spot towards its neighbours, and returns the island's lower edge.
function arrange(island, top) {
  const columns = [...Map.groupBy(island, (spot) => spot.column)].sort(([a], [b]) => a - b).map(([, spots]) => spots);
  for (const spots of columns) spots.forEach((spot, i) => (spot.row = i));
  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const spots of columns) settle(spots, "before");
    for (const spots of columns.toReversed()) settle(spots, "after");
  }
  for (const spots of columns) settle(spots, "before");
  const shift = top - Math.min(...island.map((spot) => spot.row - spot.height / 2));
  return Math.max(...island.map((spot) => (spot.row += shift) + spot.height / 2));
}

// settle puts a column's spots as near as they fit to their neighbours on one side:
// those that would overlap form a block, which is centred on what its members want.
function settle(spots, side) {
  for (const spot of spots) if (spot[side].length) spot.row = mean(spot[side]);
  const blocks = [];
  for (const spot of spots.sort((a, b) => a.row - b.row)) {
    let block = { spots: [spot], top: spot.row - spot.height / 2, height: spot.height };
    while (blocks.length && blocks.at(-1).top + blocks.at(-1).height > block.top) {
      const above = blocks.pop(), both = [...above.spots, ...block.spots];
      const top = (above.top * above.spots.length + (block.top - above.height) * block.spots.length) / both.length;
      block = { spots: both, top, height: above.height + block.height };
    }
    blocks.push(block);
  }
  for (let { spots, top } of blocks) for (const spot of spots) spot.row = (top += spot.height) - spot.height / 2;
}
