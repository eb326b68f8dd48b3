// Keeps a view fresh.

/**
 * poll runs load now and every so many milliseconds until signal ends, and tells report
 * of each outcome: an error, or null. It rests while the tab is hidden, and longer when
 * the server is slow. The function that it returns asks for a run at once.
 */
export function poll(signal, every, load, report) {
  let timer, running = false, again = false;
  async function run() {
    clearTimeout(timer);
    if (signal.aborted) return;
    if (running) return void (again = true);
    running = true;
    const start = performance.now();
    const error = await load().then(() => null, (error) => error);
    running = false;
    if (signal.aborted) return;
    report(error);
    const rest = Math.max(every, Math.min(10000, 3 * (performance.now() - start)));
    timer = again ? setTimeout(run) : setTimeout(() => document.hidden || run(), rest);
    again = false;
  }
  document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  run();
  return run;
}
