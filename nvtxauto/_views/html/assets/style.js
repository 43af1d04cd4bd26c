// How a name is shortened, coloured and matched. A style is shared by all that bear the name.

const FUNCTION_NAME = /^(.*:\d+)\((.*)\)$/;
const KERNEL_NOISE =
  /\bvoid |(\w+|<unnamed>|\(anonymous namespace\))::|\((unsigned )?(int|long|bool)\)/g;
const QUALIFIER = /^(([A-Za-z_]\w*|<locals>)(\.|::))+(?=[A-Za-z_<])/;
const LAYER_END = /[^.]+(\.\d+)* \([^()]*\)$/;
const INSTANCE_NUMBERS = /\d+/g;

// Hues of the kinds that always look alike. Libraries and manual ranges get the others.
const HUES = {
  own: 215,
  layer: 170,
  kernel: 145,
  collective: 25,
  memory: 300,
  call: 42,
  wait: 4,
  counter: 215,
};
const OTHER_HUES = [100, 268, 180, 335, 68, 195, 245];
const GREY_KINDS = new Set(["heading", "rest", "other"]);

function hash(text) {
  let value = 2166136261;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 16777619);
  return (value ^ (value >>> 15)) >>> 0;
}

/** The hue of an ARGB colour, or null for a grey. */
function hueOf(argb) {
  const [red, green, blue] = [16, 8, 0].map((shift) => (argb >>> shift) & 255);
  if (Math.max(red, green, blue) - Math.min(red, green, blue) < 16) return null;
  return (Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) * 180) / Math.PI;
}

/** A C++ name without its namespaces and casts, so that more of what tells it apart shows. */
export function kernelLabel(name) {
  return name.replace(KERNEL_NOISE, "");
}

export class Style {
  constructor([kind, name, group, color, source]) {
    this.kind = kind;
    this.name = name;
    this.group = group;
    this.color = color;
    /** The text of a line of code, which stands in for its name where there is room for one. */
    this.source = source;
    const parts = kind === "own" || kind === "library" ? FUNCTION_NAME.exec(name) : null;
    const isKernel = kind === "kernel" || kind === "collective";
    this.label = parts ? parts[2] : isKernel ? kernelLabel(name) : name;
    this.brief = isKernel ? this.label : this.label.replace(QUALIFIER, "");
    this.place = parts ? parts[1] : group;
    if (source) Object.assign(this, { label: source, brief: source, place: name });
    if (kind === "layer")
      Object.assign(this, { brief: LAYER_END.exec(name)?.[0] ?? name, place: "" });
  }

  /** The standard library is everywhere and seldom the point, so it is nearly grey. */
  get isStandard() {
    return this.kind === "library" && this.group === "stdlib";
  }

  get hue() {
    if (GREY_KINDS.has(this.kind)) return null;
    if (this.kind in HUES) return HUES[this.kind];
    if (this.isStandard) return HUES.own;
    if (this.color) return hueOf(this.color);
    const family = this.kind === "library" ? this.group : this.name.replace(INSTANCE_NUMBERS, "");
    return OTHER_HUES[hash(family) % OTHER_HUES.length];
  }

  /** A CSS colour. Names of one hue differ a little in shade, so that neighbours stand apart. */
  fill(dark) {
    this.fills ??= [false, true].map((isDark) => {
      const shade = hash(this.name.replace(INSTANCE_NUMBERS, "")) % 11;
      const hue = this.hue;
      const saturation = hue === null ? 0 : this.isStandard ? 14 : isDark ? 42 : 68;
      return `hsl(${(hue ?? 0) + shade - 5} ${saturation}% ${(isDark ? 27 : 73) + shade}%)`;
    });
    return this.fills[Number(dark)];
  }

  /** `query` is in lower case. */
  matches(query) {
    if (query !== this.query) {
      this.query = query;
      this.found = query !== "" && `${this.name}\n${this.source}`.toLowerCase().includes(query);
    }
    return this.found;
  }
}

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}
