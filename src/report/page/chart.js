// Line charts. A series has a "run" and "lines", each a list of points. A point has x, y and a
// label, and may have an interval (low, high) and a shape, with which it stands alone.

function ticksOf(low, high, n) {
  const rough = (high - low) / n;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

function frameOf(points, width, options) {
  let [low, high] = options.range ?? [least(points.map((p) => p.y)), most(points.map((p) => p.y))];
  if (high - low <= 1e-9 * Math.abs(high)) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const { end } = options.axis;
  const box = { left: 58, right: width - 20, top: 12, bottom: options.height - 24 };
  return {
    ...box,
    low,
    high,
    end,
    x: (value) => box.left + ((box.right - box.left) * value) / end,
    y: (value) => box.bottom - ((box.bottom - box.top) * (value - low)) / (high - low),
  };
}

function drawAxes(frame, { axis, format }) {
  const label = (value) => format(value, 5);
  const rows = ticksOf(frame.low, frame.high, (frame.bottom - frame.top) / 32).map((value) => [
    svg("line.grid", { x1: frame.left, x2: frame.right, y1: frame.y(value), y2: frame.y(value) }),
    svg("text", { x: frame.left - 16, y: frame.y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  const unit = axis.unit(frame.end);
  const columns = ticksOf(0, frame.end / unit, Math.max((frame.right - frame.left) / 70, 4))
    .filter((value) => !axis.isWhole || Number.isInteger(value))
    .map((value) => {
      const place = { x: frame.x(value * unit), y: frame.bottom + 18, "text-anchor": "middle" };
      return svg("text", place, axis.tick(value, unit));
    });
  return [rows, columns];
}

function drawMarker(frame, point) {
  const [x, y] = [frame.x(point.x) + point.nudge, frame.y(point.y)];
  return [
    point.low !== undefined &&
      svg("path.whisker", { d: `M${x},${frame.y(point.low)}V${frame.y(point.high)}` }),
    point.shape === "diamond"
      ? svg("path.hollow", { d: `M${x},${y - 5}l5,5l-5,5l-5,-5z` })
      : svg("circle.marker", { cx: x, cy: y, r: point.shape ? 5 : 2.5 }),
  ];
}

function drawLine(frame, line) {
  if (line.length < 2 || line[0].shape) return line.map((point) => drawMarker(frame, point));
  const along = (points, key) => points.map((p) => `${frame.x(p.x)},${frame.y(p[key])}`).join(" ");
  const back = [...line].reverse();
  return [
    line[0].low !== undefined &&
      svg("polygon.band", { points: `${along(line, "high")} ${along(back, "low")}` }),
    svg("polyline.line", { points: along(line, "y") }),
  ];
}

function describePoint(point, options) {
  const interval = point.low === undefined ? "" : ` (${range([point.low, point.high])})`;
  return [
    runs.length > 1 && [runLabel(point.run), " "],
    el("b", options.format(point.y)),
    `${interval} ${point.label}`,
  ];
}

// `options` has a title, a height, the x axis, a format for y, and perhaps its range.
function chart(series, options) {
  // Runs that share a start have the same evaluations, which would hide each other.
  series.forEach(({ lines }, index) => {
    const nudge = (index - (series.length - 1) / 2) * Math.min(6, 24 / series.length);
    for (const point of lines.flat()) point.nudge = point.shape ? nudge : 0;
  });
  const points = series.flatMap(({ run, lines }) => lines.flat().map((one) => ({ ...one, run })));
  points.sort((a, b) => a.run.index - b.run.index || a.x - b.x);
  const canvas = svg("svg", { height: options.height, role: "img", "aria-label": options.title });
  const cursor = svg("circle.cursor", { r: 8, visibility: "hidden" });
  const readout = el("span.readout", { "aria-live": "polite" });
  let frame,
    pointed = -1;

  function draw(width) {
    frame = frameOf(points, width, options);
    const groups = series.map(({ run, lines }) =>
      svg(
        `g.dash-${(run.index >> 3) % 3}`,
        { "--hue": run.hue },
        lines.map((line) => drawLine(frame, line)),
      ),
    );
    fill(canvas, drawAxes(frame, options), groups, cursor);
  }
  function pointAt(index) {
    pointed = index;
    const point = points[index];
    cursor.setAttribute("visibility", point ? "visible" : "hidden");
    if (point) equip(cursor, { cx: frame.x(point.x) + point.nudge, cy: frame.y(point.y) }, []);
    fill(readout, point && describePoint(point, options));
  }
  function follow(event) {
    const { left, top } = canvas.getBoundingClientRect();
    const gaps = points.map((point) =>
      Math.hypot(
        left + frame.x(point.x) + point.nudge - event.clientX,
        top + frame.y(point.y) - event.clientY,
      ),
    );
    pointAt(gaps.indexOf(least(gaps)));
  }
  function keydown(event) {
    const moves = { ArrowLeft: pointed - 1, ArrowRight: pointed + 1, Home: 0, End: points.length };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    pointAt(Math.max(0, Math.min(moves[event.key], points.length - 1)));
  }

  const leave = () => pointAt(-1);
  const figure = el(
    "figure.chart",
    { tabindex: 0, keydown, pointermove: follow, pointerleave: leave, blur: leave },
    el("figcaption", el("h3", options.title), readout),
    canvas,
  );
  draw(600);
  new ResizeObserver(([{ contentRect }]) => contentRect.width && draw(contentRect.width)).observe(
    figure,
  );
  return figure;
}
