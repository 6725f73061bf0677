// What is shown lives in the address, so that the browser's Back works and a link can be passed on.

const PAGES = {
  results: resultsPage,
  episodes: episodesPage,
  costs: costsPage,
  settings: settingsPage,
};
let state;

function addressOf({ page, filters = {}, episode, branches }) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value !== ""));
  if (episode) query.set("episode", `${episode.tree.run.index}.${episode.id}`);
  if (branches) query.set("branches", "1");
  return `#${page}${String(query) && "?"}${query}`;
}

function stateOf(address) {
  const [page, query] = address.slice(1).split("?");
  const { episode, branches, ...filters } = Object.fromEntries(new URLSearchParams(query));
  const [run, id] = (episode ?? "").split(".").map(Number);
  return {
    page: Object.hasOwn(PAGES, page) ? page : "results",
    filters,
    episode: runs[run]?.episodes.find((one) => one.id === id),
    branches: Boolean(branches),
  };
}

const filterLink = (filters, ...children) =>
  el("a", { href: addressOf({ page: "episodes", filters }) }, children);
const episodeLink = (episode, ...children) =>
  el("a", { href: addressOf({ ...state, episode, branches: false }) }, children);

function show() {
  const hasMoved = byId(state.page).hidden;
  for (const page of Object.keys(PAGES)) byId(page).hidden = page !== state.page;
  if (!byId(state.page).hasChildNodes()) fill(byId(state.page), PAGES[state.page]());
  if (state.page === "episodes") drawEpisodes();
  Object.keys(PAGES).forEach((page, index) => {
    const link = document.querySelectorAll("header nav a")[index];
    link.href = addressOf({ ...state, page });
    link.ariaCurrent = page === state.page ? "page" : null;
  });
  if (hasMoved && document.activeElement === document.body)
    (state.page === "episodes" ? panes.reader : byId(state.page)).focus({ preventScroll: true });
}

function go(changes, { replaces = false } = {}) {
  state = { ...state, ...changes };
  try {
    history[replaces ? "replaceState" : "pushState"](null, "", addressOf(state));
  } catch {
    // Browsers limit how often the address may change, and a key that is held down passes that.
  }
  show();
}

function followAddress() {
  state = stateOf(location.hash);
  show();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
}

// Keys that work on the page of episodes, and go there first.
const amongEpisodes = (action) => () =>
  state.page === "episodes" ? action() : go({ page: "episodes" });

const KEYS = new Map([
  ...Object.keys(PAGES).map((page, index) => [String(index + 1), () => go({ page })]),
  ["j", amongEpisodes(() => moveBy(1))],
  ["k", amongEpisodes(() => moveBy(-1))],
  ["p", amongEpisodes(nextPivot)],
  [
    "b",
    amongEpisodes(() => {
      go({ branches: !state.branches }, { replaces: true });
      panes.reader.querySelector(".tree [tabindex='0']")?.focus();
    }),
  ],
  [
    "/",
    () => {
      if (state.page !== "episodes") go({ page: "episodes" });
      controls.text.select();
      controls.text.focus();
    },
  ],
  ["w", () => document.body.classList.toggle("numbers")],
  ["t", switchTheme],
  ["?", () => byId("keys").showModal()],
]);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox])");
  if (isTyping || byId("keys").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
byId("theme").addEventListener("click", switchTheme);
byId("show-keys").addEventListener("click", KEYS.get("?"));
byId("hide-keys").addEventListener("click", () => byId("keys").close());
window.addEventListener("hashchange", followAddress);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () =>
  (document.documentElement.dataset.theme = prefersDark.matches ? "dark" : "light");
prefersDark.addEventListener("change", followSystem);
followSystem();

document.title = spellOut(`${runs.map(({ name }) => name).join(", ")} · hairpin`);
fill(
  byId("made"),
  `made ${new Date(1000 * report.made).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`,
);
followAddress();
