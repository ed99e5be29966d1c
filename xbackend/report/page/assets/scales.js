// A plot's axes: where a value lies, and which values are named.

const LETTER_WIDTH = 6.6;
const LEAST_STEP = 14;

function spelledNumber(value) {
  const size = Math.abs(value);
  const isBinary = size >= 1024 && Number.isInteger(Math.log2(size));
  const units = isBinary ? [[2 ** 30, "Gi"], [2 ** 20, "Mi"], [2 ** 10, "Ki"]] : [[1e9, "G"], [1e6, "M"], [1e3, "k"]];
  const [unit, suffix] = units.find(([unit]) => size >= unit) ?? [1, ""];
  return `${Number((value / unit).toPrecision(4))}${suffix}`;
}

/**
 * Logarithmic if the values are powers of two, or all positive and more than `widest` times apart.
 * It ends on ticks, but a tight one ends at a factor of 1, 2 or 5 even where only powers of ten are named.
 */
function scale(values, from, to, { widest, round, isTight }) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  let ticks = [...new Set(values)].sort((a, b) => a - b);
  const doubles = !round && ticks.length > 2 && ticks.every((tick) => Number.isInteger(Math.log2(tick)));
  const isLog = low > 0 && (doubles || high / low > widest);
  const isLong = isLog && high / low > 300;
  if (round && isLog) {
    const factors = isLong && !isTight ? [1] : [1, 2, 5];
    ticks = [];
    for (let power = Math.floor(Math.log10(low)); power <= Math.ceil(Math.log10(high)); power++) {
      ticks.push(...factors.map((factor) => factor * 10 ** power));
    }
    ticks = ticks.filter((_, index) => !(ticks[index + 1] <= low) && !(ticks[index - 1] >= high));
  } else if (round) {
    [low, high] = [Math.min(low, 0), Math.max(high, 0) || (low < 0 ? 0 : 1)];
    const magnitude = 10 ** Math.floor(Math.log10((high - low) / 5));
    const step = magnitude * [1, 2, 5, 10].find((factor) => (high - low) / (magnitude * factor) <= 6);
    ticks = [];
    for (let index = Math.floor(low / step); index <= Math.ceil(high / step); index++) ticks.push(index * step);
  }
  [low, high] = [ticks[0], ticks.at(-1)];
  if (round && isLong) ticks = ticks.filter((tick) => tick.toExponential(0)[0] === "1");
  const warp = isLog ? Math.log : (value) => value;
  const at = (value) => from + (to - from) * (high > low ? (warp(Math.max(value, low)) - warp(low)) / (warp(high) - warp(low)) : 0.5);
  let last = -Infinity;
  const isApart = (tick) => Math.abs(at(tick) - last) >= (from < to ? 34 : 16) && (last = at(tick)) > -Infinity;
  return { at, low, high, remark: isLog ? " (log)" : "", ticks: round ? ticks.filter(isApart) : ticks };
}

const leastGap = ({ ticks, at }) => Math.min(...ticks.slice(1).map((tick, index) => at(tick) - at(ticks[index])));

/** A tick for each value. If two would run together, as 32 and 33 do, all are evenly spaced. */
function sweptScale(values, from, to) {
  const toScale = scale(values, from, to, { widest: 12 });
  const { ticks } = toScale;
  const step = (to - from) / (ticks.length - 1);
  if (leastGap(toScale) >= Math.min(LEAST_STEP, step / 2)) return toScale;
  return { ...toScale, at: (value) => from + step * ticks.indexOf(value), remark: " (not to scale)" };
}

/** Each tick's text, on the first of two rows that has room for it. `row` is -1 if neither has. */
function tickLabels({ ticks, at }) {
  // A size such as 50257 was chosen for its last digits.
  const short = ticks.map((tick) => (Number.isInteger(tick) && spelledNumber(tick).includes(".") ? String(tick) : spelledNumber(tick)));
  const texts = new Set(short).size === ticks.length ? short : ticks.map(String);
  const ends = [-Infinity, -Infinity];
  return ticks.map((tick, index) => {
    const half = (LETTER_WIDTH * texts[index].length) / 2 + 2;
    const row = ends.findIndex((end) => end <= at(tick) - half);
    if (row >= 0) ends[row] = at(tick) + half;
    return { x: at(tick), text: texts[index], row };
  });
}
