// The page of results: each run's evaluations, curves, and success by kind of task.

const plainAxis = { unit: () => 1, tick: (value) => brief(value), isWhole: true };
const AXES = {
  step: { ...plainAxis, name: "steps" },
  tokens: { ...plainAxis, name: "computed tokens" },
  seconds: {
    name: "time",
    unit: (end) => (end < 300 ? 1 : end < 18000 ? 60 : 3600),
    tick: (value, unit) => `${brief(value)} ${{ 1: "s", 60: "min", 3600: "h" }[unit]}`,
  },
};
const MAIN_METRICS = [
  "reward",
  "turns",
  "loss",
  "grad_norm",
  "entropy",
  "pivots",
  "solved",
  "pairs",
];

// ---- Curves ----

// Where a stage begins on an axis. The stage after the last begins where the run ends.
const startOf = (run, stage, key) =>
  sum(run.stages.slice(0, stage).map(({ curve }) => curve[key].at(-1) ?? 0));

// `pointOf` gives a row's y and interval, or nothing.
function linesOf(run, key, pointOf) {
  return run.stages.map(({ curve }, stage) => {
    const start = startOf(run, stage, key);
    return curve.step.flatMap((step, row) => {
      const point = pointOf(curve, row);
      const first = (curve.step[row - 1] ?? 0) + 1;
      const label =
        placeOf({ run, stage, step }) + (first < step ? ` and ${step - first} before` : "");
      return point
        ? { ...point, x: start + curve[key][row], label: label + (point.note ?? "") }
        : [];
    });
  });
}

function markerOf(totals, x, shape, label) {
  if (totals.success === null) return [];
  const [low, high] = totals.interval;
  return {
    x,
    y: totals.success,
    low,
    high,
    shape,
    label: `${label}, on ${count(totals.tasks, "task")}`,
  };
}

function successSeries(run, key) {
  const training = linesOf(run, key, (curve, row) => {
    const [y, low, high, n] = curve.success[row] ?? [];
    return n && { y, low, high, note: `, pooled over ${count(n, "task")}` };
  });
  const evaluations = evaluationsOf(run).flatMap((totals) =>
    markerOf(totals, startOf(run, totals.stage + 1, key), "disc", totals.label),
  );
  const validations = run.stages.map(({ validations: some }, stage) =>
    some.flatMap((totals) => {
      const x = {
        step: totals.step,
        tokens: totals.forward_tokens,
        seconds: totals.seconds_before,
      }[key];
      const label = `${placeOf({ run, stage, step: totals.step })}, validation`;
      return markerOf(totals, startOf(run, stage, key) + x, "diamond", label);
    }),
  );
  return { run, lines: [...training, ...validations, evaluations] };
}

// All the charts end where the longest run does.
const axisOf = (shown, key) => ({
  ...AXES[key],
  end:
    most(
      shown.map((run) => startOf(run, run.stages.length, key)),
      0,
    ) || 1,
});

const hasPoints = (series) => series.some(({ lines }) => lines.flat().length);

function successChart(shown, key) {
  const series = shown.map((run) => successSeries(run, key));
  if (!hasPoints(series)) return el("p.note", "The policy has played no episode here yet.");
  const options = {
    title: "Success",
    height: 320,
    axis: axisOf(shown, key),
    format: percent,
    range: [0, 1],
  };
  const shapes = series.flatMap(({ lines }) => lines.flat().map(({ shape }) => shape));
  const splits = unique(shown.map((run) => run.settings.eval_split)).join(" or ");
  const notes = [
    shapes.includes("disc") && `Discs are evaluations on the ${splits} split. `,
    shapes.includes("diamond") && "Diamonds are validations within a stage. ",
    shapes.includes(undefined) &&
      "Lines are episodes in training, pooled over neighbouring steps. ",
  ];
  return [chart(series, options), el("p.dim", notes, "Intervals are 95%, over tasks.")];
}

function metricChart(shown, key, name) {
  const series = shown.map((run) => ({
    run,
    lines: linesOf(
      run,
      key,
      ({ metrics }, row) => typeof metrics[name]?.[row] === "number" && { y: metrics[name][row] },
    ),
  }));
  return chart(series, { title: name, height: 150, axis: axisOf(shown, key), format: brief });
}

function metricCharts(shown, key) {
  const names = unique(
    shown.flatMap((run) => run.stages.flatMap(({ curve }) => Object.keys(curve.metrics))),
  );
  const grid = (some) =>
    el(
      "div.charts",
      some.map((name) => metricChart(shown, key, name)),
    );
  const others = names.filter((name) => !MAIN_METRICS.includes(name) && name !== "success");
  const inside = el("div");
  return [
    grid(MAIN_METRICS.filter((name) => names.includes(name))),
    others.length > 0 &&
      el(
        "details",
        { toggle: () => inside.hasChildNodes() || fill(inside, grid(others.sort())) },
        el("summary", count(others.length, "more metric")),
        inside,
      ),
  ];
}

function curvesSection() {
  const charts = el("div");
  const boxes = runs.map(() => el("input", { type: "checkbox", checked: "", change: draw }));
  const axis = menu(
    "Axis",
    Object.entries(AXES).map(([key, { name }]) => [key, name]),
    draw,
  );
  function draw() {
    const shown = runs.filter((run) => boxes[run.index].checked);
    const wasOpen = charts.querySelector("details")?.open;
    fill(
      charts,
      shown.length > 0 && successChart(shown, axis.value),
      metricCharts(shown, axis.value),
    );
    if (wasOpen) charts.querySelector("details")?.setAttribute("open", "");
  }
  draw();
  const switches =
    runs.length > 1 && runs.map((run) => el("label", boxes[run.index], runLabel(run)));
  return section(
    "Curves",
    null,
    el("div.controls", el("label", "Against ", axis), switches),
    charts,
  );
}

// ---- Rates ----

function rate(run, totals) {
  if (!totals || totals.success === null) return el("span.dim", "–");
  const [low, high] = totals.interval;
  return el(
    "span.rate",
    { "--hue": run.hue, "--low": low, "--high": high, "--at": totals.success },
    el("b", percent(totals.success)),
    el("span.interval"),
    el("span.dim", `${range(totals.interval)}, of ${whole(totals.tasks - (totals.unjudged ?? 0))}`),
  );
}

function gainOf({ gain }) {
  if (!gain) return null;
  const [low, high] = gain.interval;
  const verdict = low > 0 ? "won" : high < 0 ? "lost" : "dim";
  return [
    el(`b.${verdict}`, signed(Math.round(100 * gain.gain))),
    el("span.dim", ` (${range(gain.interval)})`),
  ];
}

function troubleOf({ truncated, errors, unjudged = 0 }) {
  const counts = [
    [truncated, "truncated"],
    [errors - unjudged, "broke"],
    [unjudged, "unjudged"],
  ];
  return counts
    .filter(([n]) => n)
    .map(([n, what]) => `${n} ${what}`)
    .join(", ");
}

function runCard(run) {
  const { model, env, judge } = run.settings;
  const rows = evaluationsOf(run).map((totals) => [
    filterLink({ run: run.index, part: `${totals.stage}e` }, totals.label),
    [rate(run, totals), el("div.note", troubleOf(totals))],
    gainOf(totals),
    totals.turns.toFixed(1),
  ]);
  const stages = run.stages.map(({ method, saved, steps }, stage) => {
    const hasBudget = Number(run.settings[`stages.${stage}.budget_tokens`]) > 0;
    const isShort = saved < steps && !hasBudget && !run.finished;
    return `${method}, ${isShort ? `${whole(saved)} of ` : ""}${count(isShort ? steps : saved, "step")}`;
  });
  return el(
    "article.card",
    el(
      "h2",
      runLabel(run),
      !run.finished && el("span.badge.cut", "unfinished: as of its last checkpoint"),
    ),
    run.verdict.map((sentence) => el("p.verdict", sentence)),
    el(
      "p.dim",
      [model, env, stages.join("; then ")].filter(Boolean).join(" · "),
      judge && judge !== "none" && ` · scored by the judge, ${judge}`,
    ),
    rows.length > 0
      ? table([`${run.settings.eval_split} split`, "Success", "Gain", "Turns"], rows)
      : el("p.dim", "It has no evaluation."),
  );
}

function kindsTable(run) {
  const columns = stagesOf(run)
    .flatMap((stage) => {
      const trained = run.stages[stage];
      const evaluation = evaluationsOf(run).find((totals) => totals.stage === stage);
      return [
        { label: `during ${trained?.method}`, part: `${stage}t`, kinds: trained?.by_kind },
        { label: evaluation?.label, part: `${stage}e`, kinds: evaluation?.by_kind },
      ].map((column) => ({ ...column, kinds: new Map(Object.entries(column.kinds ?? {})) }));
    })
    .filter(({ kinds }) => kinds.size);
  const rows = unique(columns.flatMap(({ kinds }) => [...kinds.keys()]))
    .sort()
    .map((kind) => [
      kind,
      ...columns.map(({ part, kinds }) =>
        kinds.has(kind)
          ? filterLink(
              { run: run.index, part, ...(run.hasKinds && { kind }) },
              rate(run, kinds.get(kind)),
            )
          : rate(run),
      ),
    ]);
  const headings = [runLabel(run), ...columns.map(({ label }) => label)];
  return rows.length > 0 && el("div.card", table(headings, rows));
}

function resultsPage() {
  const kinds = runs.map(kindsTable);
  return [
    el("div.cards", runs.map(runCard)),
    curvesSection(),
    kinds.some(Boolean) &&
      section(
        "Success by kind of task",
        "With 95% intervals. A rate leads to its episodes.",
        kinds,
      ),
    coverageSection(),
  ];
}

// ---- What the file holds ----

// [1, 2, 3, 7] is "1–3, 7".
function spans(numbers) {
  const starts = numbers.filter((number, i) => numbers[i - 1] !== number - 1);
  const ends = numbers.filter((number, i) => numbers[i + 1] !== number + 1);
  return starts.map((start, i) => (start === ends[i] ? start : `${start}–${ends[i]}`)).join(", ");
}

function coverageRows(run, stage) {
  const stored = storedOf(run, stage);
  const kept = stored.map(() => 0);
  for (const { tree } of run.episodes) if (tree.stage === stage) kept[tree.step]++;
  const steps = [...stored.keys()].slice(1);
  const lists = [
    ["all", steps.filter((step) => stored[step] && !kept[step])],
    ["part", steps.filter((step) => kept[step] && kept[step] < stored[step])],
  ].map(
    ([share, some]) =>
      some.length > 0 &&
      el("details", el("summary", `${share} of ${count(some.length, "step")}`), spans(some)),
  );
  return [
    [
      stage !== START && `during ${stageName(run, stage)}`,
      sum(stored.slice(1)),
      sum(kept.slice(1)),
      lists,
    ],
    [placeOf({ run, stage }), stored[0], kept[0], "some of its tasks"],
  ]
    .filter(([, nStored, nKept]) => nKept < nStored)
    .map(([part, nStored, nKept, which]) => [
      runLabel(run),
      part,
      whole(nStored),
      whole(nKept),
      which,
    ]);
}

function coverageSection() {
  const rows = runs.flatMap((run) => stagesOf(run).flatMap((stage) => coverageRows(run, stage)));
  if (!rows.length) return el("p.dim", `This file holds every episode: ${whole(episodes.length)}.`);
  return section(
    "Episodes that this file leaves out",
    [
      "The figures above count them all. To see one, raise --megabytes, or run ",
      el("code", "hairpin show RUN@STAGE --step N --episodes 20"),
      ".",
    ],
    el("div.card", table(["Run", "Episodes", "Stored", "Here", "Left out"], rows)),
  );
}
