// How a plot's series look, and where their markers and labels go so that none hides another.

const MARKERS = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M0-5L5 4H-5Z",
  "M-3.6-3.6h7.2v7.2h-7.2Z",
  "M0-5.5L5 0L0 5.5L-5 0Z",
  "M-1.6-5h3.2v3.4H5v3.2H1.6V5h-3.2V1.6H-5v-3.2h3.4Z",
  "M5 0L-4 5V-5Z",
  "M-5 0L4 5V-5Z",
  "M-4.5-4.5h9l-9 9h9Z",
];
const BASELINE_MARKER = "M0 5L5-4H-5Z";
const DASHES = ["", "7 4", "2 3", "10 3 2 3", "14 5", "4 2 4 8", "1 6", "10 3 2 3 2 3"];
const MOST_TELLING_DASHES = 4;
// In pixels: the room that a marker takes, at full size and at its smallest; and how far apart curves run.
const [MARKER_STEP, LEAST_MARKER_STEP, LANE] = [11, 7, 2.4];
// The most that the curves of one tie take together. More would move them off their values.
const ALL_LANES = 8;

/**
 * Each series' look, by its label. A backend has a colour and a marker, and a variant has a dash.
 * Where that would not tell them apart, each series gets its own pair of colour and marker.
 */
function looksOf(measures) {
  const series = [...new Map(measures.flatMap((measure) => measure.series).map((each) => [each.label, each])).values()];
  const kinds = MARKERS.length;
  const usual = series.map(({ style, dash = 0 }) => (style === null ? { hue: "baseline", marker: BASELINE_MARKER, dash } : { hue: `style-${style % kinds}`, marker: MARKERS[style % kinds], dash }));
  const distinct = (trait) => new Set(usual.map(trait)).size;
  const tellsApart = distinct(({ hue, dash }) => `${hue} ${dash}`) === series.length && distinct(({ hue }) => hue) >= Math.min(2, series.length) && usual.every(({ dash }) => dash < MOST_TELLING_DASHES);
  const own = (index, round = Math.floor(index / kinds)) => ({ hue: `style-${index % kinds}`, marker: MARKERS[(index + round) % kinds], dash: round % DASHES.length });
  return new Map(series.map(({ label }, index) => [label, tellsApart ? usual[index] : own(index)]));
}

const isNear = (a, b, reach) => Math.abs(a.x - b.x) < reach && Math.abs(a.y - b.y) < reach;

/** Each spot's place in the row of the series that lie within `reach` of it, counted from the row's middle. */
function placesInTies(spots, reach) {
  return spots.map((spot) => {
    const tied = [...new Set(spots.filter((other) => isNear(other, spot, reach)).map((other) => other.series))];
    return tied.indexOf(spot.series) - (tied.length - 1) / 2;
  });
}

/** The x nearest to `wanted` that is a `step` from all of `taken`, and inside the frame if one is. */
function nearestFree(wanted, taken, step, { left, right }) {
  const past = (way) => taken.toSorted((a, b) => way * (a - b)).reduce((x, other) => (Math.abs(other - x) < step - 0.01 ? other + way * step : x), wanted);
  const cost = (x) => Math.abs(x - wanted) + (x < left || x > right ? right : 0);
  return [past(1), past(-1)].sort((a, b) => cost(a) - cost(b))[0];
}

/**
 * Gives each spot the sideways `shift` at which it touches no marker of another series.
 * Returns the markers' size, which is under 1 where a tie would not fit into `room` pixels.
 */
function spreadTies(spots, room, frame) {
  const longestRow = 1 + 2 * Math.max(0, ...placesInTies(spots, LEAST_MARKER_STEP).map(Math.abs));
  const step = Math.min(MARKER_STEP, Math.max(LEAST_MARKER_STEP, room / longestRow));
  const places = placesInTies(spots, step);
  // Each tie is a row, but neighbouring rows may run into each other. Those nearest the top keep their places.
  const placed = [];
  for (const [index, spot] of [...spots.entries()].sort(([, a], [, b]) => a.y - b.y)) {
    const taken = placed.filter((other) => other.series !== spot.series && spot.y - other.y < step).map((other) => other.x + other.shift);
    spot.shift = nearestFree(spot.x + step * places[index], taken, step, frame) - spot.x;
    placed.push(spot);
  }
  return step / MARKER_STEP;
}

/** The path through one series' spots. Where several of `all` take the same stretch, each has its own lane. */
function curvePath(own, all) {
  const stretches = own.slice(1).map((to, index) => {
    const from = own[index];
    const sharing = all.filter((other) => [from, to].every((end) => other.some((spot) => isNear(spot, end, LANE))));
    const aside = (Math.min(LANE, ALL_LANES / sharing.length) * (sharing.indexOf(own) - (sharing.length - 1) / 2)) / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
    return [from, to].map(({ x, y }) => `${x - aside * (to.y - from.y)} ${y + aside * (to.x - from.x)}`);
  });
  return stretches.length ? `M${stretches.flat().join("L")}` : "";
}

/** Each label takes the nearest place that hides no marker and no earlier label. It is left out without one, or near its twin. */
function pointLabels(spots, { left, right, top, bottom }, kept) {
  const taken = [...kept, ...spots.map(({ x, y, shift }) => ({ left: x + shift - 5, top: y - 5, wide: 10, high: 10 }))];
  const overlap = (a, b) => a.left < b.left + b.wide && b.left < a.left + a.wide && a.top < b.top + b.high && b.top < a.top + a.high;
  const isFree = (box) => box.left > left && box.left + box.wide < right && box.top > top && box.top + box.high < bottom && !taken.some((other) => overlap(box, other));
  const named = [];
  return spots.filter(({ point }) => point.label).sort((a, b) => a.point.rank - b.point.rank).map((spot) => {
    const { x, y, point: { label } } = spot;
    if (named.some((other) => other.point.label === label && isNear(other, spot, 40))) return null;
    const wide = LETTER_WIDTH * label.length;
    const gap = 9 + Math.max(...spots.filter((other) => isNear(other, spot, MARKER_STEP)).map((other) => Math.abs(other.x + other.shift - x)));
    const places = [0, 14, -14, 28, -28, 42, 56, 70, 84].flatMap((down) => [x + gap, x - gap - wide].map((start) => ({ left: start, top: y - 6 + down, wide, high: 13 })));
    const box = places.find(isFree);
    if (!box) return null;
    taken.push(box);
    named.push(spot);
    const isRight = box.left > x;
    const edge = isRight ? box.left : box.left + wide;
    return [
      box.top !== y - 6 && svg("path", { class: "leader", d: `M${x} ${y}L${edge} ${box.top + 6}` }),
      svg("text", { class: "point", x: edge, y: box.top + 10, "text-anchor": isRight ? "start" : "end" }, label),
    ];
  });
}
