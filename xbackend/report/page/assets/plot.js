// Curves and the roofline.

const PLOT = { height: 292, left: 52, right: 18, top: 22, bottom: 48 };
// Keeps the markers at a curve's ends clear of the frame.
const CURVE_INSET = 24;
// Where a curve's tie would take more pixels than this, the markers shrink.
const TIE_ROOM = 66;
// Values further apart than this factor get a logarithmic axis, or the fast series would lie on the floor.
const WIDEST_LINEAR = 8;
// The same for a roofline, as a share of its width. More would misplace the points.
const ROOFLINE_PLAY = 0.04;

/** Without a slope, the roofs are flat. */
function roofPaths({ slope = Infinity, peaks }, x, y) {
  return Object.entries(peaks).map(([name, peak]) => [
    svg("path", { class: "roof", d: `M${x.at(x.low)} ${y.at(Math.min(peak, x.low * slope))}L${x.at(peak / slope)} ${y.at(peak)}H${x.at(x.high)}` }),
    svg("text", { x: x.at(x.high) - 4, y: y.at(peak) - 5, "text-anchor": "end" }, name),
  ]);
}

function axesOf({ roofs }, points, frame) {
  const peaks = Object.values(roofs?.peaks ?? {});
  const xs = points.flatMap((point) => (roofs ? [point.x / 2, point.x * 2] : [point.x]));
  if (roofs?.slope) xs.push(...peaks.flatMap((peak) => [peak / roofs.slope / 4, (peak / roofs.slope) * 4]));
  const x = roofs ? scale(xs, frame.left, frame.right, { widest: 1, round: true, isTight: true }) : sweptScale(xs, frame.left + CURVE_INSET, frame.right - CURVE_INSET);
  const ys = [...points.flatMap((point) => point.band ?? [point.y + (point.spread ?? 0)]), ...peaks.flatMap((peak) => [peak * 1.2, roofs.slope ? x.low * roofs.slope : peak])];
  return [x, scale(ys, frame.bottom, frame.top, { widest: roofs ? 1 : WIDEST_LINEAR, round: true, isTight: Boolean(roofs) })];
}

function drawPlot(block, measure, looks, hidden, width) {
  const series = measure.series.filter((each) => !hidden.has(each.label));
  const { roofs, height = PLOT.height } = block;
  const frame = { left: PLOT.left, right: width - PLOT.right, top: PLOT.top, bottom: height - PLOT.bottom };
  const [x, y] = axesOf(block, (series.length ? series : measure.series).flatMap((each) => each.points), frame);
  // A spot is a point in pixels.
  const spots = series.map(({ label, points }) => points.map((point) => ({ point, series: label, x: x.at(point.x), y: y.at(point.y) })).sort((a, b) => a.x - b.x));
  const size = spreadTies(spots.flat(), roofs ? ROOFLINE_PLAY * width : Math.min(leastGap(x), TIE_ROOM), frame);
  const here = address().route;

  function mark(spot) {
    const { point } = spot;
    const spread = point.band ? ` (${point.band.join(" to ")})` : point.spread ? ` ± ${spelledNumber(point.spread)}` : "";
    const tip = [spot.series, point.tip, `${block.x}: ${Number(point.x.toPrecision(roofs ? 3 : 12))}`, `${measure.label}: ${point.y}${spread}`].filter(Boolean).join("\n");
    const [low, high] = (point.band ?? [point.y - point.spread, point.y + point.spread]).map((end) => y.at(end) - spot.y);
    return svg(
      "a",
      { href: hrefOf(point.route), tabindex: -1, "data-tip": tip, "aria-label": tip, transform: `translate(${spot.x + spot.shift} ${spot.y})` },
      (point.band || point.spread > 0) && svg("path", { class: "curve", d: `M-4 ${high}h8m-4 0V${low}m-4 0h8` }),
      point.route === here && svg("circle", { class: "here", r: 9 }),
      svg("path", { class: "marker", d: looks.get(spot.series).marker, transform: `scale(${size})` }),
    );
  }
  const group = (kind, { label }, content) => svg("g", { class: `${kind} ${looks.get(label).hue}`, "data-series": label }, content);
  const curve = (own, { label }) => svg("path", { class: "curve", "stroke-dasharray": DASHES[looks.get(label).dash], d: curvePath(own, spots) });
  const roofNames = Object.entries(roofs?.peaks ?? {}).map(([name, peak]) => ({ left: frame.right - 4 - LETTER_WIDTH * name.length, top: y.at(peak) - 16, wide: width, high: 13 }));
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `${measure.label} by ${block.x}` },
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${frame.left} ${y.at(tick)}H${frame.right}` }),
      svg("text", { x: frame.left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, spelledNumber(tick)),
    ]),
    tickLabels(x).map((tick) => [
      svg("path", { class: "grid", d: `M${tick.x} ${frame.top}V${frame.bottom + (tick.row > 0 ? 17 : 4)}` }),
      tick.row >= 0 && svg("text", { class: "tick", x: tick.x, y: frame.bottom + 17 + 12 * tick.row, "text-anchor": "middle" }, tick.text),
    ]),
    svg("text", { x: (frame.left + frame.right) / 2, y: height - 4, "text-anchor": "middle" }, block.x + x.remark),
    svg("text", { x: 2, y: 11 }, measure.label + y.remark),
    spots.flat().some((spot) => spot.shift) && svg("text", { x: frame.right, y: 11, "text-anchor": "end" }, "overlaps are set side by side"),
    roofs && roofPaths(roofs, x, y),
    !roofs && spots.map((own, index) => group("path", series[index], curve(own, series[index]))),
    pointLabels(spots.flat(), { ...frame, right: width - LETTER_WIDTH }, roofNames),
    spots.map((own, index) => group("series", series[index], own.map(mark))),
  );
}

/** Left and right go along a series, and up and down to the nearest point of the next one. */
function neighbourOf(link, [down, right]) {
  if (right) return right > 0 ? link.nextElementSibling : link.previousElementSibling;
  const series = down > 0 ? link.parentElement.nextElementSibling : link.parentElement.previousElementSibling;
  const place = (each) => each.transform.baseVal[0].matrix;
  const distance = (other) => 4 * Math.abs(place(other).e - place(link).e) + Math.abs(place(other).f - place(link).f);
  return series?.matches(".series") ? [...series.children].sort((a, b) => distance(a) - distance(b))[0] : null;
}

/** The plot is one stop for the Tab key, and the arrow keys move that stop among its points. */
function moveInPlot(event) {
  if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = neighbourOf(event.target, ARROWS[event.key]);
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

/** Measures named `family.member` stand together. */
function measureMenu(measures, choose) {
  const families = Map.groupBy(measures.entries(), ([, { label }]) => label.slice(0, Math.max(0, label.lastIndexOf("."))));
  const options = [...families].map(([family, members]) => {
    const own = members.map(([index, { label }]) => el("option", { value: index }, label));
    return family ? el("optgroup", { label: family }, own) : own;
  });
  return el("select", { "aria-label": "Measure", onchange: ({ target }) => choose(measures[target.value]) }, options);
}

function plotBlock(block) {
  const [canvas, legend] = [el("div", { class: "canvas", onkeydown: moveInPlot }), el("div", { class: "legend" })];
  const [looks, hidden] = [looksOf(block.measures), new Set()];
  const room = () => Math.max(300, canvas.clientWidth);
  let [measure, width] = [block.measures[0], 0];

  function draw() {
    const focused = [...canvas.querySelectorAll("a")].indexOf(document.activeElement);
    show(canvas, drawPlot(block, measure, looks, hidden, (width = room())));
    const stop = canvas.querySelectorAll("a")[focused] ?? canvas.querySelector("a:has(.here)") ?? canvas.querySelector("a");
    stop?.setAttribute("tabindex", 0);
    if (focused >= 0) stop?.focus({ preventScroll: true });
  }

  /** Fades all but this series; given none, it shows all alike. */
  function stress(label) {
    for (const group of canvas.querySelectorAll("[data-series]")) {
      group.classList.toggle("faded", Boolean(label) && !hidden.has(label) && group.dataset.series !== printable(label));
    }
  }
  canvas.addEventListener("mouseover", ({ target }) => stress(target.closest("[data-series]")?.dataset.series));
  canvas.addEventListener("mouseleave", () => stress());

  function key({ label }) {
    const { hue, marker, dash } = looks.get(label);
    const toggle = ({ currentTarget }) => {
      if (!hidden.delete(label)) hidden.add(label);
      currentTarget.setAttribute("aria-pressed", !hidden.has(label));
      draw();
    };
    const sample = svg(
      "svg",
      { class: `series ${hue}`, viewBox: "-18 -6 36 12", "aria-hidden": "true" },
      !block.roofs && svg("path", { class: "curve", d: "M-18 0H18", "stroke-dasharray": DASHES[dash] }),
      svg("path", { class: "marker", d: marker }),
    );
    const [on, off] = [() => stress(label), () => stress()];
    return el("button", { "aria-pressed": String(!hidden.has(label)), onclick: toggle, onmouseenter: on, onfocus: on, onmouseleave: off, onblur: off }, sample, label);
  }

  function choose(chosen) {
    measure = chosen;
    show(legend, measure.series.map(key));
    draw();
  }
  const menu = block.measures.length > 1 && measureMenu(block.measures, choose);
  const head = el("figcaption", { class: "toolbar" }, el("h3", null, block.title), el("span", { class: "note" }, block.note), menu);
  return afterShowing(el("figure", { class: "plot" }, head, canvas, legend), () => {
    choose(measure);
    new ResizeObserver(() => canvas.clientWidth && room() !== width && requestAnimationFrame(draw)).observe(canvas);
  });
}
