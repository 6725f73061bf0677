// The pages of costs and of settings.

const PHASES = {
  generate: "generating",
  score: "scoring",
  backward: "the backward pass",
  update: "updating",
  other: "environments, teachers and the rest",
};
const DUTIES = {
  review: "reviewing episodes",
  advise: "naming actions",
  rank: "ranking actions",
  judge: "judging outcomes",
  score: "scoring tokens",
};

const QUESTIONS = {
  review: "teacher_reviews",
  advise: "teacher_actions",
  rank: "teacher_rankings",
};

const savedStages = () =>
  runs.flatMap((run) =>
    run.stages
      .map((stage, index) => ({ ...stage, run, name: stageName(run, index) }))
      .filter(({ saved }) => saved),
  );

const legend = (names) =>
  el(
    "p.controls",
    Object.values(names).map((name, i) => el("span.run", { "--hue": `var(--series-${i})` }, name)),
  );

// `amounts` has the keys of `names`. They are parts of `total`, and a whole bar is `longest`.
function stack(names, amounts, total, longest, format) {
  return el(
    "div.stack",
    Object.entries(names).map(([key, name], i) => {
      const title = amounts[key] > 0 && `${name}: ${format(amounts[key])}`;
      const look = { "--hue": `var(--series-${i})`, "--share": amounts[key] / longest };
      return (
        title &&
        el(
          "span",
          { ...look, title, role: "img", "aria-label": title },
          amounts[key] > 0.05 * longest && percent(amounts[key] / total),
        )
      );
    }),
  );
}

function timeSection(stages) {
  const longest = most(stages.map(({ cost }) => cost.seconds));
  const rows = stages.map(({ run, name, cost }) => [
    runLabel(run),
    name,
    duration(cost.seconds),
    stack(PHASES, cost.phases, cost.seconds, longest, duration),
    brief(cost.forward_tokens),
    brief(cost.requested_tokens),
  ]);
  return section(
    "Where the time went",
    "In training steps. Evaluations are not counted.",
    el(
      "div.card",
      legend(PHASES),
      table(["Run", "Stage", "Time", "", "Tokens computed", "Without sharing"], rows),
    ),
  );
}

function teacherSection(stages) {
  const taught = stages.filter(({ teaching }) => Object.keys(teaching).length);
  const totalOf = (teaching) => sum(Object.values(teaching).map(({ tokens }) => tokens));
  const longest = most(taught.map(({ teaching }) => totalOf(teaching)));
  const rows = taught.flatMap(({ run, name, teaching, cost }) =>
    Object.entries(teaching).map(([duty, { seconds, tokens }]) => [
      runLabel(run),
      name,
      DUTIES[duty] ?? duty,
      cost[QUESTIONS[duty]] > 0 && whole(cost[QUESTIONS[duty]]),
      [duration(seconds), el("span.dim", ` ${percent(seconds / cost.seconds)} of the stage`)],
      whole(tokens),
      stack(DUTIES, { [duty]: tokens }, totalOf(teaching), longest, whole),
    ]),
  );
  return section(
    "Where the teachers' tokens went",
    "Tokens that a hosted model billed, or that a local one computed. The scripted expert uses none.",
    rows.length > 0
      ? el("div.card", table(["Run", "Stage", "Spent on", "Questions", "Time", "Tokens", ""], rows))
      : el("p.note", "No step has a record of a teacher, critic or judge."),
  );
}

function hostedSection(stages) {
  const keys = ["questions", "cached", "retries", "failed", "tokens"];
  const rows = stages
    .filter(({ hosted }) => hosted.questions)
    .map(({ run, name, hosted }) => [
      runLabel(run),
      name,
      ...keys.map((key) => whole(hosted[key] ?? 0)),
    ]);
  const headings = ["Run", "Stage", "Questions", "Cached", "Retries", "Failed", "Tokens"];
  return rows.length > 0 && section("Hosted models", null, el("div.card", table(headings, rows)));
}

function costsPage() {
  const stages = savedStages();
  if (!stages.length) return el("p.note", "No step has been saved yet.");
  return [timeSection(stages), teacherSection(stages), hostedSection(stages)];
}

function settingsPage() {
  const all = runs.map((run) => ({ ...run.settings, "hairpin's version": run.program_version }));
  const rows = unique(all.flatMap(Object.keys)).map((key) => [
    key,
    ...all.map((settings) => settings[key] ?? "–"),
  ]);
  const differing = rows.filter(([, ...values]) => unique(values).length > 1);
  const shared = rows.filter(([, ...values]) => unique(values).length === 1);
  return [
    differing.length > 0 &&
      section(
        "Settings that differ",
        null,
        el("div.card", table(["Key", ...runs.map(runLabel)], differing)),
      ),
    section(
      runs.length > 1 ? "Shared settings" : "Settings",
      null,
      el(
        "div.card",
        table(
          ["Key", "Value"],
          shared.map((row) => row.slice(0, 2)),
        ),
      ),
    ),
  ];
}
