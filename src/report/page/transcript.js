// One episode, turn by turn, with what branches off it at its side.

const OUTCOMES = { won: "won", lost: "lost", cut: "cut short", open: "left open" };
const ENDINGS = { turns: "at the turn limit", truncated: "at the context's limit" };
const LONG_TEXT = { letters: 1500, lines: 18 };

const outcomeBadge = (episode) =>
  el(`span.badge.${outcomeOf(episode)}`, OUTCOMES[outcomeOf(episode)]);

// ---- Observations ----

function passage(text) {
  const body = el("div.text", text);
  if (text.length <= LONG_TEXT.letters && text.split("\n").length <= LONG_TEXT.lines) return body;
  body.classList.add("folded");
  const click = ({ target }) => fill(target, body.classList.toggle("folded") ? "Show all" : "Fold");
  return [body, el("button.small", { type: "button", click }, "Show all")];
}

const asText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);

// Where the user's own agent did not simply go on from its last reply.
function keepsView({ turn, messages }) {
  if (messages === 0) return el("p.note", "A new conversation:");
  const place = messages === undefined ? "" : `message ${asText(messages)} of `;
  return el("p.note", `The next prompt goes on from ${place}turn ${asText(turn)}:`);
}

function chatView({ keeps, messages, tools, options }) {
  const names = Array.isArray(tools) ? tools.map((tool) => asText(tool?.function?.name)) : [];
  return [
    keeps && keepsView(keeps),
    names.length > 0 &&
      el("details", el("summary", `tools: ${names.join(", ")}`), el("div.text", asText(tools))),
    messages.map((message) =>
      el(
        "div.message",
        el("span.role", asText(message?.role)),
        passage(asText(message?.content ?? "")),
        message?.tool_calls && passage(asText(message.tool_calls)),
      ),
    ),
    options && el("details", el("summary", "limits on the reply"), el("div.text", asText(options))),
  ];
}

function observationView(turn) {
  if (turn.observation === undefined) return null;
  const chat = turn.chats && parseChat(turn);
  return el(
    "div.observation",
    chat ? chatView(chat) : passage(turn.observation),
    turn.cut && el("p.note", `${count(turn.cut, "more character")} are left out.`),
  );
}

// ---- Replies ----

// What the turns of one tree are drawn with: the largest weight, and each turn's sides of pairs.
function paletteOf(tree) {
  const weights = tree.turns.flatMap((turn) => turn.marks.weights ?? []);
  const sides = new Map();
  for (const pair of pairsOf(tree))
    for (const side of ["chosen", "rejected"])
      for (const turn of sideOf(pair, side)) {
        if (!sides.has(turn)) sides.set(turn, { chosen: [], rejected: [] });
        sides.get(turn)[side].push(pair.number);
      }
  return { heaviest: most(weights.map(Math.abs), 0) / 1000, hasWeights: weights.length > 0, sides };
}

function tokenView(text, weight, palette, isEnd) {
  const tag = isEnd ? "span.token.end" : "span.token";
  if (weight === null) return el(`${tag}.forced`, { title: "forced, so not trained" }, text);
  const [, space, rest] = text.match(/^( (?=\S))?(.*)$/s);
  const token = el(
    `${tag}.${weight < 0 ? "down" : weight > 0 ? "up" : "level"}`,
    {
      title: `weight ${signed(weight)}`,
      "data-weight": signed(weight),
      "--strength": Math.sqrt(Math.abs(weight) / (palette.heaviest || 1)),
    },
    rest,
  );
  return [space, token];
}

function replyView(turn, palette) {
  const { tokens, weights } = turn.marks;
  if (tokens)
    return tokens.map((text, i) => {
      const isEnd = i === tokens.length - 1 && !turn.text?.endsWith(text);
      return tokenView(text, weights[i] === null ? null : weights[i] / 1000, palette, isEnd);
    });
  const { chosen = [], rejected = [] } = palette.sides.get(turn) ?? {};
  const tint = !chosen.length === !rejected.length ? "" : chosen.length ? "up" : "down";
  return turn.text ? el(`span.whole.${tint}`, turn.text) : el("span.dim", "(nothing)");
}

function pairBadges(turn, palette) {
  return Object.entries(palette.sides.get(turn) ?? {}).map(
    ([side, numbers]) =>
      numbers.length > 0 &&
      el(
        `span.badge.${side}`,
        `${side} in pair${numbers.length > 1 ? "s" : ""} ${numbers.join(", ")}`,
      ),
  );
}

function searchFacts({ marks }) {
  if (marks.visits === undefined) return null;
  return [
    marks.visits ? `${count(marks.visits, "visit")}, value ${brief(marks.value)}` : "never visited",
    marks.score !== undefined && `critic ${brief(marks.score)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function turnView(turn, palette, isPivot) {
  const reworded = turn.action !== turn.text && turn.action && !turn.text?.includes(turn.action);
  const facts = [
    isPivot && el("span.badge.pivot", "pivotal"),
    turn.no_action && el("span.badge.cut", "no action"),
    turn.reward && el("span.badge", `reward ${signed(turn.reward)}`),
    pairBadges(turn, palette),
    turn.marks.rehearsed && el("span.badge.chosen", "rehearsed"),
    turn.marks.visits > 0 && el("span.dim", searchFacts(turn)),
    turn.hint &&
      el("span.dim", turn.hint === turn.action ? "as hinted" : `the hint was: ${turn.hint}`),
  ];
  return el(
    isPivot ? "div.turn.pivotal" : "div.turn",
    el("span.number", turn.depth),
    el(
      "div",
      el("div.line", el("div.reply", replyView(turn, palette)), el("div.facts", facts)),
      reworded && el("div.text.dim", `taken as: ${turn.action}`),
      observationView(turn),
    ),
  );
}

// ---- Branches ----

const aside = (selector, title, ...children) =>
  el(`div.aside.${selector}`, el("h3", title), children);

function recoveryView(recovery, palette) {
  return aside(
    "recovery",
    [
      episodeLink(recovery, "Recovery"),
      el("span.dim", " from the mistake, with hints "),
      outcomeBadge(recovery),
    ],
    recovery.own.map((turn) => turnView(turn, palette)),
    recovery.error && el("p.note", recovery.error),
  );
}

function alternativesView(turns, palette) {
  return aside(
    "alternatives",
    "Also tried here",
    turns.map((turn) =>
      el(
        "div.line",
        el("div.reply", episodeLink(bestThrough(turn), replyView(turn, palette))),
        el("div.facts", pairBadges(turn, palette), el("span.dim", searchFacts(turn))),
      ),
    ),
  );
}

// What the teacher would have done in the turn's place, what else was tried, and what came after.
function asidesOf(turn, episode, palette) {
  const others = (turns, kind) =>
    turns.filter((other) => other.episode?.kind === kind && !episode.path.includes(other));
  const corrections = others(turn.parent.children, "demonstration").filter(
    (other) => other.action !== turn.action,
  );
  const alternatives = others(turn.parent.children, "search").filter((other) => !isRepeat(other));
  const wanted =
    turn.episode?.kind === "demonstration"
      ? "A random action, where the expert wanted"
      : "The teacher wanted";
  // pivotopd's `correct` writes a pivotal turn again, as a recovery from the turn before.
  const rewritten = others(turn.parent.children, "recovery").find(
    (other) => other.action === turn.gold,
  );
  return [
    turn.gold &&
      aside("gold", wanted, el("div.reply", rewritten ? replyView(rewritten, palette) : turn.gold)),
    corrections.length > 0 &&
      aside("gold", wanted, el("div.reply", replyView(corrections[0], palette))),
    alternatives.length > 0 && alternativesView(alternatives, palette),
    ...others(turn.children, "recovery")
      .filter((first) => turn.gold && first.episode !== turn.episode)
      .map((first) => recoveryView(first.episode, palette)),
  ].filter(Boolean);
}

// The episode to read for a turn: of those that pass through it, one that won or else ended.
function bestThrough(turn) {
  const through = turn.episode.tree.episodes.filter(({ path }) => path[turn.depth] === turn);
  const own = through.filter(({ kind }) => kind === turn.episode.kind);
  return own.find(({ success }) => success) ?? own.find(isTry) ?? turn.episode;
}

// ---- The whole ----

function weightsLegend({ heaviest, hasWeights }) {
  if (!hasWeights) return null;
  if (!heaviest) return el("p.legend", "No token had any weight on this task.");
  const sample = (weight) => tokenView(signed(weight), weight, { heaviest });
  return el(
    "p.legend",
    "Training weight: ",
    sample(-heaviest),
    " made less likely ",
    sample(heaviest),
    " made more likely ",
    tokenView("forced", null),
    " the only token allowed",
  );
}

function transcriptView(episode) {
  const palette = paletteOf(episode.tree);
  const [root, ...turns] = episode.path;
  const stretches = [{ turns: [], asides: [] }];
  for (const turn of turns) {
    const asides = asidesOf(turn, episode, palette);
    if (asides.length) stretches.push({ turns: [], asides });
    const isPivot = Boolean(turn.gold) && turn.episode?.kind === "rollout";
    stretches.at(-1).turns.push(turnView(turn, palette, isPivot));
  }
  stretches
    .at(-1)
    .turns.push(
      el(
        "p.ending",
        outcomeBadge(episode),
        " ",
        [ENDINGS[episode.ending], `with reward ${brief(episode.reward)}`]
          .filter(Boolean)
          .join(", "),
        episode.error && el("span.text", `: ${episode.error}`),
      ),
    );
  return el(
    stretches.length > 1 ? "div.transcript.branches" : "div.transcript",
    weightsLegend(palette),
    el("div.start", root && observationView(root)),
    stretches.map((stretch) =>
      el("div.stretch", el("div", stretch.turns), el("div.asides", stretch.asides)),
    ),
    episode.lesson && aside("gold", "The teacher's lesson", el("div.text", episode.lesson)),
  );
}
