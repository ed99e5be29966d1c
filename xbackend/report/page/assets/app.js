// Shows the view that the address names.

const main = document.querySelector("main");
const pageTitle = document.title;
const scrolledTo = new Map();
// Not awaited here, so that no change of the address goes unheard.
const index = payload(document.body.dataset.index).then((routes) => new Map(routes));
let latest = 0;

function missingView(route) {
  const blocks = [{ type: "paragraph", content: [`This page holds nothing called ${route}. `, { text: "Go to its start.", route: "" }] }];
  return { title: "No such view", trail: [], blocks };
}

async function showView() {
  const turn = ++latest;
  const { route } = address();
  const routes = await index;
  const view = routes.has(route) ? await payload(routes.get(route)) : missingView(route);
  const blocks = await drawBlocks(view.blocks);
  if (turn !== latest) return;

  scrolledTo.set(main.dataset.route, scrollY);
  hideTip();
  const title = el("h1", null, inline(view.title));
  show(main, el("div", { class: "title" }, title, el("span", { class: "note" }, inline(view.about))), blocks);
  show(byId("trail"), inline(view.trail));
  document.title = route ? `${title.firstChild?.textContent.trim()} · ${pageTitle}` : pageTitle;
  Object.assign(byId("filter"), { value: "", hidden: filteredRows().length < 2 });
  const order = [...routes.keys()];
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const target = order[order.indexOf(route) + step];
    Object.assign(byId(id), { disabled: target === undefined, onclick: () => (location.hash = hrefOf(target)) });
  }
  // Only a step that was visited before has a state: the back button returns to where the reader was.
  scrollTo(0, history.state ? (scrolledTo.get(route) ?? 0) : 0);
  history.replaceState("visited", "");
  main.focus({ preventScroll: true });
  main.dataset.route = route;
}

const theme = withStorage((storage) => storage.getItem(THEME_KEY));
if (theme) document.documentElement.dataset.theme = theme;
history.scrollRestoration = "manual";
addEventListener("hashchange", showView);
showView();
