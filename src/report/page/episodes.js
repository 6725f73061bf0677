// The page of episodes: filters and a list, beside the episode that is being read.

const ROWS_PER_PAGE = 100;
const MAX_RELATIVES = 12;

const ROLES = {
  "": [
    "whole episodes",
    (one) => isTry(one) || (one.kind === "demonstration" && one.ending !== "open"),
  ],
  pivot: ["with a pivot", (one) => one.pivots.length > 0],
  rollout: ["rollouts", (one) => one.kind === "rollout"],
  search: ["tries of a search", (one) => one.kind === "search" && isTry(one)],
  demonstration: ["demonstrations", (one) => one.kind === "demonstration"],
  recovery: ["recoveries", (one) => one.kind === "recovery"],
  hinted: ["hinted examples", (one) => one.kind === "hinted"],
  all: ["everything stored", () => true],
};

// A part is a stage's training or evaluation, as in "1t" or "-1e".
const partOf = ({ stage, step }) => `${stage}${step ? "t" : "e"}`;

function mentions(episode, words) {
  const textOf = (turn) =>
    (turn.lowered ??= [turn.text, turn.observation, turn.gold].join("\n").toLowerCase());
  const own = [episode.tree.task, episode.lesson, episode.error].join("\n").toLowerCase();
  return own.includes(words) || episode.path.some((turn) => textOf(turn).includes(words));
}

const FILTERS = {
  run: ({ tree }, value) => tree.run.index === Number(value),
  part: ({ tree }, value) => partOf(tree) === value,
  step: ({ tree }, value) => tree.step === Number(value),
  kind: ({ tree }, value) => tree.kind === value,
  outcome: (episode, value) => outcomeOf(episode) === value,
  text: (episode, value) => mentions(episode, value.toLowerCase()),
};

const controls = {};
const panes = {};
let listed = [];

function listEpisodes(filters) {
  const active = Object.keys(FILTERS).filter((name) => filters[name]);
  const [, hasRole] = Object.hasOwn(ROLES, filters.role) ? ROLES[filters.role] : ROLES[""];
  return episodes.filter(
    (episode) => hasRole(episode) && active.every((name) => FILTERS[name](episode, filters[name])),
  );
}

// ---- Filters ----

function partChoices() {
  const parts = new Map();
  for (const { run, stage, step } of report.trees) {
    const method = stage !== START && run.stages[stage].method;
    const methods = parts.get(partOf({ stage, step }))?.methods ?? new Set();
    parts.set(partOf({ stage, step }), { stage, step, methods: methods.add(method) });
  }
  return [...parts]
    .sort(([, a], [, b]) => a.stage - b.stage || b.step - a.step)
    .map(([part, { stage, step, methods }]) => [
      part,
      stage === START
        ? "before training"
        : `${step ? "during" : "after"} ${[...methods].join(" or ")} (stage ${stage})`,
    ]);
}

function filtersView() {
  const change = () => {
    const values = Object.entries(controls).map(([name, control]) => [name, control.value]);
    go({ filters: Object.fromEntries(values), episode: null }, { replaces: true });
  };
  const leave = ({ key }) => (key === "Enter" || key === "Escape") && panes.reader.focus();
  const field = (type, label) =>
    el("input", {
      type,
      "aria-label": label,
      placeholder: label,
      min: 1,
      input: change,
      keydown: leave,
    });
  const kinds = unique(report.trees.map(({ kind }) => kind).filter(Boolean)).sort();
  const roles = Object.entries(ROLES).filter(([role, [, test]]) => !role || episodes.some(test));
  Object.assign(controls, {
    text: field("search", "Search tasks and text"),
    part: menu("Stage", [["", "any stage"], ...partChoices()], change),
    step: field("number", "step"),
    role: menu(
      "Sort of episode",
      roles.map(([role, [name]]) => [role, name]),
      change,
    ),
    outcome: menu("Outcome", [["", "any outcome"], ...Object.entries(OUTCOMES)], change),
    run: menu("Run", [["", "any run"], ...runs.map((run) => [run.index, run.name])], change),
    kind: menu(
      "Kind of task",
      [["", "any kind of task"], ...kinds.map((kind) => [kind, kind])],
      change,
    ),
  });
  controls.run.hidden = runs.length < 2;
  controls.kind.hidden = kinds.length < 2;
  return el("div.filters", { role: "search" }, Object.values(controls));
}

// ---- The list ----

// One tick for a turn, or for several in a long episode.
function strip(episode) {
  const turns = episode.path.slice(1);
  const n = Math.min(turns.length, 16);
  return el(
    "span.strip",
    { "aria-hidden": "true" },
    Array.from({ length: n }, (_, i) => {
      const some = turns.slice((i * turns.length) / n, ((i + 1) * turns.length) / n);
      return el(some.some((turn) => episode.pivots.includes(turn)) ? "i.pivot" : "i");
    }),
  );
}

function rowView(episode, isTabStop) {
  const { tree } = episode;
  const kind = ["rollout", "search"].includes(episode.kind) ? "" : episode.kind;
  const click = (event) => {
    event.preventDefault();
    go({ episode }, { replaces: true });
  };
  return el(
    "a.row",
    {
      href: addressOf({ ...state, episode }),
      click,
      tabindex: isTabStop ? 0 : -1,
      "aria-current": episode === state.episode,
    },
    el("span.task", tree.task),
    outcomeBadge(episode),
    el(
      "span.dim",
      runs.length > 1 && [runLabel(tree.run), " · "],
      [placeOf(tree), tree.kind, kind].filter(Boolean).join(" · "),
    ),
    strip(episode),
  );
}

function countLeftOut({ run: index, part, step }) {
  const fits = (place) =>
    (!part || partOf(place) === part) && (!step || place.step === Number(step));
  return sum(
    runs
      .filter((run) => !index || run.index === Number(index))
      .map(
        (run) =>
          sum(
            stagesOf(run).map((stage) =>
              sum(storedOf(run, stage).filter((_, at) => fits({ stage, step: at }))),
            ),
          ) - run.episodes.filter(({ tree }) => fits(tree)).length,
      ),
  );
}

// The place in the list of the episode that is being read, or else of the last before it; or -1.
function placeInList() {
  const { id, tree } = state.episode ?? {};
  return listed.findLastIndex((one) => (one.tree.run.index - tree.run.index || one.id - id) <= 0);
}

function drawList() {
  const at = Math.max(placeInList(), 0);
  const first = at - (at % ROWS_PER_PAGE);
  const hadFocus = panes.list.contains(document.activeElement);
  const pager = (index, text) =>
    listed[index] &&
    el(
      "button.pager",
      { type: "button", click: () => go({ episode: listed[index] }, { replaces: true }) },
      text,
    );
  const nLeftOut = countLeftOut(state.filters);
  // Those that were kept are no fair sample, so their share of wins would mislead.
  fill(
    panes.count,
    count(listed.length, "episode"),
    nLeftOut > 0
      ? `. The file leaves out ${whole(nLeftOut)} from these steps.`
      : `, ${whole(listed.filter(({ success }) => success).length)} won`,
  );
  const top = panes.list.scrollTop;
  fill(
    panes.list,
    pager(first - 1, "Earlier"),
    listed
      .slice(first, first + ROWS_PER_PAGE)
      .map((episode) => rowView(episode, episode === listed[at])),
    pager(first + ROWS_PER_PAGE, "Later"),
  );
  panes.list.scrollTop = top;
  const current = panes.list.querySelector("[tabindex='0']");
  const box = panes.list.getBoundingClientRect(),
    place = current?.getBoundingClientRect();
  if (place?.top < box.top || place?.bottom > box.bottom)
    current.scrollIntoView({ block: "center" });
  if (hadFocus) current?.focus();
}

// ---- The reader ----

// The rollouts and each search's best try on its task, in any run: as many as fit, around it.
function relativesView(episode) {
  const all = report.trees
    .filter(({ task }) => task === episode.tree.task)
    .flatMap((tree) => {
      const tries = tree.episodes.filter((other) => other === episode || isTry(other));
      if (tries[0]?.kind !== "search") return tries;
      return tree === episode.tree ? episode : (tries.find(({ success }) => success) ?? tries[0]);
    });
  const first = Math.max(
    0,
    Math.min(all.indexOf(episode) - MAX_RELATIVES / 2, all.length - MAX_RELATIVES),
  );
  const shown = all.slice(first, first + MAX_RELATIVES);
  const labelOf = ({ tree }) => (runs.length > 1 ? `${tree.run.name}, ` : "") + placeOf(tree);
  const linkTo = (other) =>
    el(
      `a.badge.${outcomeOf(other)}`,
      { href: addressOf({ ...state, episode: other }), "aria-current": other === episode },
      OUTCOMES[outcomeOf(other)],
    );
  const groups = unique(shown.map(labelOf)).map((label) =>
    el(
      "span",
      label,
      shown.filter((other) => labelOf(other) === label).map((other) => [" ", linkTo(other)]),
    ),
  );
  return all.length > 1 && el("p.relatives.dim", "On this task:", groups);
}

function drawReader() {
  const { episode, branches } = state;
  if (!episode) return fill(panes.reader, el("p.note", "No episode in this file fits."));
  const { tree } = episode;
  const hadFocus = panes.reader.contains(document.activeElement);
  const tab = (text, shows) =>
    el(
      "a",
      { href: addressOf({ ...state, branches: shows }), "aria-current": shows === branches },
      text,
    );
  fill(
    panes.reader,
    el(
      "div.title",
      el("h2", tree.task, " ", outcomeBadge(episode)),
      el(
        "span.dim",
        runLabel(tree.run),
        " · ",
        [placeOf(tree), episode.kind, tree.kind, count(episode.path.length - 1, "turn")]
          .filter(Boolean)
          .join(" · "),
      ),
      el("nav", { "aria-label": "Views" }, tab("Turns", false), tab("Branches", true)),
    ),
    relativesView(episode),
    branches ? branchesView(episode) : transcriptView(episode),
  );
  panes.reader.scrollTop = 0;
  pivotsSeen = 0;
  if (hadFocus) panes.reader.focus({ preventScroll: true });
}

function episodesPage() {
  panes.count = el("p.count.dim", { "aria-live": "polite" });
  panes.list = el("nav.list", {
    "aria-label": "Episodes",
    keydown: (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!by) return;
      event.preventDefault();
      moveBy(by);
    },
  });
  panes.reader = el("article.reader", { tabindex: 0, "aria-label": "The episode" });
  return [el("div.side", filtersView(), panes.count, panes.list), panes.reader];
}

// It opens on the latest training episode with a pivot, as the likeliest to be of interest.
function drawEpisodes() {
  for (const [name, control] of Object.entries(controls))
    if (control.value !== (state.filters[name] ?? "")) control.value = state.filters[name] ?? "";
  listed = listEpisodes(state.filters);
  const isFiltered = Object.values(state.filters).some(Boolean);
  state.episode ??= (!isFiltered && listed.findLast(({ pivots }) => pivots.length)) || listed[0];
  drawList();
  drawReader();
}

// ---- Moving about ----

let pivotsSeen = 0;

function moveBy(offset) {
  const at = placeInList();
  const episode = listed[offset < 0 && listed[at] !== state.episode ? at : at + offset];
  if (episode) go({ episode }, { replaces: true });
}

function nextPivot() {
  const pivots = () => panes.reader.querySelectorAll(".pivotal");
  if (pivotsSeen >= pivots().length) {
    const at = placeInList();
    const episode = [...listed.slice(at + 1), ...listed].find((one) => one.pivots.length);
    if (!episode) return;
    go({ episode, branches: false }, { replaces: true });
  }
  const pivot = pivots()[pivotsSeen++];
  pivot.tabIndex = -1;
  pivot.focus({ preventScroll: true });
  pivot.scrollIntoView({ block: "center" });
}
