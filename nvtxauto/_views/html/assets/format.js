// Numbers as text.

const TIME_UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["us", 1e3],
  ["ns", 1],
];
const BYTE_UNITS = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
  ["B", 1],
];
const NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });

function unitOf(value, units) {
  return units.find(([, size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);
}

function threeDigits(value, units) {
  const [unit, size] = unitOf(value, units);
  const scaled = Math.abs(value / size);
  const digits = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(digits)} ${unit}`;
}

export function duration(ns) {
  return threeDigits(ns, TIME_UNITS);
}

export function count(value) {
  return NUMBERS.format(value);
}

/** The value of a counter, which may be of any size. */
export function reading(value) {
  if (Number.isNaN(value)) return "none (NaN or unavailable)";
  if (!Number.isFinite(value) || Number.isSafeInteger(value)) return count(value);
  const size = Math.abs(value);
  if (size >= 1e3 && size < 1e15) return count(value);
  const rounded = Number(value.toPrecision(6));
  return size >= 1e-4 && size < 1e3 ? `${rounded}` : rounded.toExponential();
}

export function percent(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
}

export function quantity(value, unit) {
  if (unit === "ns") return duration(value);
  if (unit === "bytes") return threeDigits(value, BYTE_UNITS);
  return unit === "%" ? percent(value, 100) : count(value);
}

/** A point in time, in the unit that suits `largest`, and precise to `step`. */
export function moment(ns, step, largest = ns) {
  const [unit, size] = unitOf(largest, TIME_UNITS);
  const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(1, step)) - 1e-9));
  return `${(ns / size).toFixed(digits)} ${unit}`;
}
