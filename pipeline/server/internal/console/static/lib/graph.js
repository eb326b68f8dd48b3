// Turns a tenant's streams and jobs into a graph that is small enough to read.

const maxFanOut = 6, maxFailedShown = 3, maxJobNodes = 30;

/** matches says whether a topic fits a filter, in which + is one level and a last # any number. */
export function matches(filter, topic) {
  const levels = topic.split("/");
  for (const want of filter.split("/")) {
    if (want === "#") return true;
    const level = levels.shift();
    if (level === undefined || (want !== "+" && want !== level)) return false;
  }
  return levels.length === 0;
}

// bundles puts the jobs of a huge fan-out together, but for the first that have failed.
function bundles(jobs) {
  return [...Map.groupBy(jobs, (job) => JSON.stringify((job.streams ?? []).toSorted())).values()].flatMap((peers) => {
    if (peers.length <= maxFanOut) return peers.map((job) => [job]);
    const failed = peers.filter((job) => job.status.runtime_status === "failed").slice(0, maxFailedShown);
    return [...failed.map((job) => [job]), peers.filter((job) => !failed.includes(job))];
  });
}

/** withRoutes returns a job's sinks, each followed by a sink for each of its routes. */
export const withRoutes = (sinks = []) => sinks.flatMap((sink) => [sink, ...Object.entries(sink.route ?? {}).map(([name, topic]) => ({ ...sink, topic, only: [name], route: undefined }))]);

const place = (sink) => JSON.stringify([sink.type, sink.connection, sink.topic, sink.path]);

/**
 * graph returns nodes, which have a stream, jobs or sinks; edges between them; and the
 * number of jobs that are left out. With unread, streams that feed no job are drawn too.
 */
export function graph(streams, jobs, unread) {
  const nodes = new Map(), edges = new Map(), all = bundles(jobs);
  const node = (id, content) => nodes.get(id) ?? nodes.set(id, { id, ...content }).get(id);
  const link = (from, to, live) => {
    const id = `${from.id}>${to.id}`;
    edges.set(id, { from, to, live: live || edges.get(id)?.live });
  };
  const byName = new Map(streams.map((stream) => [stream.name, stream]));
  const streamNode = (stream) => node(`stream:${stream.name}`, { stream });

  for (const bundle of all.slice(0, maxJobNodes)) {
    const job = node(`job:${bundle[0].name}`, { jobs: bundle });
    const live = bundle.some((job) => job.status.runtime_status === "running");
    for (const name of bundle[0].streams ?? []) if (byName.has(name)) link(streamNode(byName.get(name)), job, live);
    const places = [...new Map(bundle.flatMap((job) => withRoutes(job.sinks)).map((sink) => [place(sink), sink])).values()];
    const groups = places.length > maxFanOut ? [...Map.groupBy(places, (sink) => sink.type).values()] : places.map((sink) => [sink]);
    for (const sinks of groups) link(job, node(`sink:${sinks.map(place)}`, { sinks }), live);
  }
  if (unread) streams.filter((stream) => !stream.status.jobs?.length).slice(0, maxFanOut).forEach(streamNode);

  const readers = [...nodes.values()].filter((node) => node.stream?.source.type === "memory");
  for (const { to, live } of [...edges.values()].filter((edge) => edge.to.sinks?.[0].type === "memory")) {
    for (const reader of readers) if (to.sinks.some((sink) => matches(reader.stream.source.topic, sink.topic))) link(to, reader, live);
  }
  return { nodes: [...nodes.values()], edges: [...edges.values()], omitted: all.slice(maxJobNodes).flat().length };
}
