// Draws the graph of streams, jobs and sinks.

import { h, svg } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { graph } from "../lib/graph.js";
import { layout } from "../lib/layout.js";
import { href } from "../lib/routes.js";
import { empty } from "./widgets.js";

const nodeHeight = 48, rowHeight = 60, fullWidth = 1270, minWidth = 150, maxWidth = 240, minGap = 40;
const kinds = { kafka: "Kafka", mqtt: "MQTT", http: "HTTP", file: "File", memory: "Memory", webhook: "Webhook" };
const icons = {
  stream: "M2 5.5c2-2.5 4 2.5 6 0s4 2.5 6 0M2 10.5c2-2.5 4 2.5 6 0s4 2.5 6 0",
  job: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  sink: "M8 2v7M5 6.5l3 3 3-3M2.5 10v3.5h11V10",
};

function describe({ stream, jobs, sinks }, tenant) {
  if (stream) {
    const { type, topic, path } = stream.source, { last_error: error, reading } = stream.status;
    const detail = `${kinds[type]} · ${topic ?? path ?? "push"}`;
    return { kind: "stream", name: stream.name, detail, more: error, state: error ? "failed" : reading ? "reading" : "stopped" };
  }
  if (sinks) {
    const [{ type, topic, path, connection, dead_letters: dead }] = sinks;
    const name = sinks.length > 1 ? plural(sinks.length, "sink") : topic ?? path ?? connection;
    return { kind: "sink", name, detail: dead && sinks.length === 1 ? "Dead letters" : `${kinds[type]} ${type === "memory" ? "topic" : "sink"}` };
  }
  const [{ name, status, streams }] = jobs;
  if (jobs.length === 1) {
    const detail = `${status.runtime_status} · ${streams?.length ? `rev ${status.revision}` : "inline"}`;
    return { kind: "job", name, detail, state: status.runtime_status, link: href(tenant, "jobs", name) };
  }
  const states = Map.groupBy(jobs, (job) => job.status.runtime_status);
  const detail = [...states].map(([state, { length }]) => `${count(length)} ${state}`).join(", ");
  return { kind: "job", many: true, name: plural(jobs.length, "job"), detail, state: ["failed", "running"].find((state) => states.has(state)) ?? "stopped" };
}

/** dag draws some of a tenant's jobs; all says that none has been filtered out. */
export function dag(tenant, streams, jobs, all) {
  const { nodes, edges, omitted } = graph(streams, jobs, all);
  if (!nodes.length) return empty("Nothing to draw", "Streams, jobs and sinks appear here, linked as events flow through them.");
  const { columns, rows } = layout(nodes, edges);
  const nodeWidth = Math.max(minWidth, Math.min(maxWidth, (fullWidth + minGap) / columns - minGap));
  const gap = Math.max(minGap, Math.min(220, (fullWidth - columns * nodeWidth) / Math.max(1, columns - 1)));
  const width = columns * (nodeWidth + gap) - gap, height = rows * rowHeight;
  const x = (spot) => spot.column * (nodeWidth + gap), y = (spot) => spot.row * rowHeight;

  const curve = ({ spots, live, from, to }) => svg("g.edge", { class: live && "live", "data-link": `${describe(from).name} > ${describe(to).name}` },
    svg("path", {
      d: `M${x(from) + nodeWidth},${y(from)}` + spots.slice(1).map((spot, i) =>
        `H${x(spot) - gap}C${x(spot) - gap / 2},${y(spots[i])} ${x(spot) - gap / 2},${y(spot)} ${x(spot) - 5},${y(spot)}`).join(""),
    }),
    svg("path.head", { d: `M${x(to)},${y(to)}l-6,-3.5v7z` }));

  function box(node) {
    const { kind, name, detail, more, state, link, many } = describe(node, tenant);
    const title = [`${kind} ${name}`, detail, more].filter(Boolean).join("\n");
    return svg("foreignObject", { x: x(node), y: y(node) - nodeHeight / 2, width: nodeWidth, height: nodeHeight },
      h(`${link ? "a" : "div"}.node.${kind}`, { href: link, title, class: many && "many", "data-state": state },
        svg("svg.icon", { viewBox: "0 0 16 16", role: "img", "aria-label": kind }, svg("path", { d: icons[kind] })),
        h("span", h("b", name), h("small", detail))));
  }

  return [
    h(".scroll.dag", { tabindex: 0, role: "group", "aria-label": "Streams, jobs and sinks" },
      svg("svg", { class: `columns${Math.min(columns, 9)}`, viewBox: `0 0 ${width} ${height}`, width }, svg("g", edges.map(curve)), svg("g", nodes.map(box)))),
    omitted > 0 && h("p.foot", `Not drawn: ${plural(omitted, "more job")}. Search the jobs to narrow the graph.`),
  ];
}
