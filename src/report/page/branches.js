// All that was played on one task, as a tree that unfolds. A stretch without a fork is not indented.

const forksOf = (turn) =>
  turn.children
    .filter((child) => child.episode && child.episode.kind !== "hinted" && !isRepeat(child))
    .sort((a, b) => (b.marks.visits ?? b.tries) - (a.marks.visits ?? a.tries));

// The rows that show, each with its turn and the row whose fork or stretch it belongs to.
function unfoldedRows(tree, unfolded) {
  const rows = [];
  const add = (turns, above) => {
    for (const turn of turns) {
      let head = null;
      for (let next = [turn]; next.length === 1; ) {
        const row = {
          turn: next[0],
          above: head ?? above,
          level: (above?.level ?? 0) + 1,
          inStretch: !!head,
        };
        rows.push(row);
        head ??= row;
        next = forksOf(row.turn);
        row.folds = next.length > (row === head ? 0 : 1);
        if (row.folds && !unfolded.has(row.turn)) break;
        if (next.length > 1) add(next, row);
      }
    }
  };
  add(tree.turns.filter((turn) => !turn.parent).flatMap(forksOf));
  return rows;
}

function nodeCells(turn, palette) {
  const { visits, value, score, dropped } = turn.marks;
  const { episode } = turn;
  const share = value ?? (turn.tries ? turn.wins / turn.tries : undefined);
  const badges = [
    turn.gold && episode.kind === "rollout" && el("span.badge.pivot", "pivotal"),
    episode.own[0] === turn &&
      !["rollout", "search"].includes(episode.kind) &&
      el("span.badge", episode.kind),
    pairBadges(turn, palette),
    dropped && el("span.badge.cut", "dropped"),
    episode.path.at(-1) === turn && episode.ending !== "open" && outcomeBadge(episode),
  ];
  return [
    el(
      "span.action",
      el("span.reply", turn.action ?? turn.text ?? ""),
      badges,
      el("span.dim", !turn.chats && turn.observation?.slice(0, 200)),
    ),
    el("span.figure", visits ?? (turn.tries || "")),
    el(
      "span.figure.meter",
      { "--share": Math.max(0, Math.min(share ?? 0, 1)) },
      share !== undefined && share.toFixed(2),
    ),
    el("span.figure", score?.toFixed(2)),
  ];
}

function nodeView({ turn, level, folds, inStretch, isCurrent, isOpen, isOnPath }, palette, click) {
  const attributes = {
    role: "treeitem",
    tabindex: isCurrent ? 0 : -1,
    "aria-level": level,
    "--level": level,
    "aria-expanded": folds && String(isOpen),
    click,
  };
  return el(
    `div.node.${isOnPath ? "on-path" : ""}.${inStretch ? "goes-on" : ""}`,
    attributes,
    el("span.number", turn.depth),
    nodeCells(turn, palette),
    el("button.small", { type: "button", tabindex: -1 }, "Read"),
  );
}

function treeView(episode, palette) {
  const unfolded = new Set(episode.path.filter((turn) => turn.marks.visits > 1 || turn.depth < 2));
  const list = el("div.tree", { role: "tree", "aria-label": "Branches", keydown });
  let rows;
  let current = episode.path[1];

  const rowOf = (row) => {
    const { turn } = row;
    const looks = {
      isCurrent: turn === current,
      isOpen: unfolded.has(turn),
      isOnPath: episode.path[turn.depth] === turn,
    };
    const click = ({ target }) =>
      row.folds && !target.matches("button") ? toggle(turn) : read(turn);
    return nodeView({ ...row, ...looks }, palette, click);
  };
  function draw(takesFocus) {
    rows = unfoldedRows(episode.tree, unfolded);
    if (!rows.some(({ turn }) => turn === current)) current = rows[0]?.turn;
    fill(list, rows.map(rowOf));
    if (takesFocus) list.querySelector("[tabindex='0']").focus();
  }
  function toggle(turn) {
    if (!unfolded.delete(turn)) unfolded.add(turn);
    moveTo(turn);
  }
  function moveTo(turn) {
    current = turn ?? current;
    draw(true);
  }
  const read = (turn) => go({ episode: bestThrough(turn), branches: false });
  function keydown(event) {
    const at = rows.findIndex(({ turn }) => turn === current);
    const isOpen = rows[at].folds && unfolded.has(current);
    const action = {
      ArrowDown: () => moveTo(rows[at + 1]?.turn),
      ArrowUp: () => moveTo(rows[at - 1]?.turn),
      ArrowRight: () => (rows[at].folds && !isOpen ? toggle(current) : moveTo(rows[at + 1]?.turn)),
      ArrowLeft: () => (isOpen ? toggle(current) : moveTo(rows[at].above?.turn)),
      Home: () => moveTo(rows[0].turn),
      End: () => moveTo(rows.at(-1).turn),
      Enter: () => read(current),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
  function unfoldAll() {
    for (const turn of episode.tree.turns) unfolded.add(turn);
    draw(false);
  }

  draw(false);
  const isSearch = episode.tree.turns.some(({ marks }) => marks.visits !== undefined);
  const headings = isSearch ? ["Visits", "Value", "Critic"] : ["Tries", "Won", ""];
  return el(
    "div.card",
    el(
      "div.node.heading",
      el("span"),
      el("span", el("button.small", { type: "button", click: unfoldAll }, "Unfold all")),
      headings.map((heading) => el("span.figure", heading)),
    ),
    list,
  );
}

function pairsView(tree) {
  const side = (pair, name) => {
    const turns = sideOf(pair, name);
    const text = turns.map((turn) => turn.action ?? turn.text).join(" → ");
    return [
      episodeLink(
        bestThrough(pair[name]),
        el(`span.reply.whole.${name === "chosen" ? "up" : "down"}`, text),
      ),
      el("div.dim", searchFacts(pair[name])),
    ];
  };
  const rows = pairsOf(tree).map((pair) => [
    pair.number,
    sideOf(pair, "chosen")[0]?.depth,
    side(pair, "chosen"),
    side(pair, "rejected"),
  ]);
  return (
    rows.length > 0 && el("div.card.pairs", table(["Pair", "Turn", "Chosen", "Rejected"], rows))
  );
}

function branchesView(episode) {
  const root = episode.path[0];
  return el(
    "div",
    el("div.start", root && observationView(root)),
    treeView(episode, paletteOf(episode.tree)),
    pairsView(episode.tree),
  );
}
