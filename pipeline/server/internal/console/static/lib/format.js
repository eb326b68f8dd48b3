// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(Math.round(n ?? 0));
export const compact = (n) => short.format(n ?? 0);
export const rate = (n) => (n > 0 && n < 9.95 ? n.toFixed(1) : count(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (list, of = (n) => n) => list.reduce((total, item) => total + of(item), 0);

/** percent never rounds a part to nothing or to everything. */
export function percent(part, all) {
  const share = all ? (100 * part) / all : 0;
  if (share === 0 || share === 100) return `${share}%`;
  return share < 0.1 ? "<0.1%" : share > 99.9 && share < 100 ? ">99.9%" : `${share.toFixed(1)}%`;
}

export function bytes(n = 0) {
  const power = Math.min(4, Math.floor(Math.log2(n || 1) / 10));
  return `${+(n / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${+(seconds / size).toFixed(size > 1 ? 1 : 0)} ${unit}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const date = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
