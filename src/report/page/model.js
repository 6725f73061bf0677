// The report's data, with its rows linked into trees. report.c says what the data holds.

const report = JSON.parse(byId("data").textContent);
const runs = report.runs;
const START = -1; // the stage of the evaluation before training

// Leaves out the folders that all the runs share.
function nameRuns() {
  const paths = runs.map((run) => run.run.split("/").filter(Boolean));
  while (paths.every((path) => path.length > 1 && path[0] === paths[0][0]))
    for (const path of paths) path.shift();
  runs.forEach((run, index) => {
    const hue = `var(--series-${index % 8})`;
    Object.assign(run, { index, hue, name: paths[index].join("/"), episodes: [] });
  });
}

// A chat's observation, as {messages, tools}; null for anything else.
function parseChat({ observation }) {
  try {
    const chat = observation?.startsWith("{") ? JSON.parse(observation) : null;
    return Array.isArray(chat?.messages) ? chat : null;
  } catch {
    return null;
  }
}

function linkTurns(tree) {
  const turns = new Map(tree.turns.map((turn) => [turn.id, turn]));
  for (const turn of tree.turns) {
    turn.parent = turns.get(turn.parent);
    turn.depth = turn.parent ? turn.parent.depth + 1 : 0;
    turn.chats = turn.parent ? turn.parent.chats : Array.isArray(parseChat(turn)?.tools);
    turn.marks ??= {};
    turn.children = [];
    turn.tries = turn.wins = 0;
    turn.parent?.children.push(turn);
    if (!turn.no_action) turn.action ??= turn.text;
  }
  return turns;
}

function pathTo(last) {
  const path = [];
  for (let turn = last; turn; turn = turn.parent) path.push(turn);
  return path.reverse();
}

// A try is what the policy played by itself, to an end.
const isTry = (episode) =>
  (episode.kind === "rollout" || episode.kind === "search") && episode.ending !== "open";

// A search makes no node of a proposal whose action it already has there.
const isRepeat = (turn) =>
  turn.episode?.kind === "search" &&
  turn.parent.children.find(({ action }) => action === turn.action) !== turn;

// Turns are stored episode by episode, so those on a path that have no owner yet are its own.
function linkEpisode(episode, tree, turns) {
  const path = pathTo(turns.get(episode.last_turn));
  Object.assign(episode, { tree, path, reward: episode.reward ?? 0 });
  episode.own = path.filter((turn) => turn.parent && !turn.episode);
  episode.pivots = episode.kind === "rollout" ? episode.own.filter((turn) => turn.gold) : [];
  for (const turn of episode.own) turn.episode = episode;
  for (const turn of isTry(episode) ? path : []) {
    turn.tries++;
    turn.wins += episode.success ? 1 : 0;
  }
  tree.run.episodes.push(episode);
}

function linkTree(tree) {
  const { stage = 0, step = 0, task = "", task_kind: kind } = tree.episodes[0];
  Object.assign(tree, { stage, step, task, kind, run: runs[tree.run] });
  const turns = linkTurns(tree);
  for (const episode of tree.episodes) linkEpisode(episode, tree, turns);
  tree.run.hasKinds ||= kind !== undefined;
}

// Each has its "chosen" and "rejected" turn. A side runs from where the two part to that turn.
function pairsOf(tree) {
  const pairs = [];
  for (const turn of tree.turns)
    for (const side of ["chosen", "rejected"])
      for (const number of turn.marks[side] ?? []) (pairs[number - 1] ??= { number })[side] = turn;
  return pairs.filter((pair) => pair.chosen && pair.rejected);
}

function sideOf(pair, side) {
  const other = new Set(pathTo(pair[side === "chosen" ? "rejected" : "chosen"]));
  return pathTo(pair[side]).filter((turn) => !other.has(turn));
}

function outcomeOf(episode) {
  if (episode.error) return "cut";
  if (episode.success) return "won";
  return episode.ending === "open" ? "open" : "lost";
}

const stageName = (run, stage) =>
  run.stages.length > 1 ? `stage ${stage}, ${run.stages[stage].method}` : run.stages[stage].method;

function placeOf({ run, stage, step }) {
  if (stage === START) return "before training";
  const method = run.stages[stage].method;
  return step ? `${method} step ${step}` : `after ${method}`;
}

// The run's evaluations, each with its "stage" and "label".
function evaluationsOf(run) {
  const stages = run.stages.map((one, stage) => [one.evaluation, stage, one.gain]);
  return [[run.before, START], ...stages]
    .filter(([evaluation]) => evaluation)
    .map(([totals, stage, gain]) => ({ ...totals, stage, gain, label: placeOf({ run, stage }) }));
}

// How many episodes the store has in a stage's evaluation, and then in each of its steps.
const storedOf = (run, stage) => (stage === START ? [run.stored_before] : run.stages[stage].stored);
const stagesOf = (run) => [START, ...run.stages.keys()];

const runLabel = (run) => el("span.run", { "--hue": run.hue }, run.name);

nameRuns();
report.trees.sort((a, b) => a.run - b.run || a.episodes[0].id - b.episodes[0].id);
report.trees.forEach(linkTree);
const episodes = runs.flatMap((run) => run.episodes);
