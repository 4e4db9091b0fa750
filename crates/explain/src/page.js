// Without this script the sections are simply shown one after another.
const all = (selector) => [...document.querySelectorAll(selector)];
const [tabs, sections, edges] = ["nav button", "section", ".edge"].map(all);

function show(chosen) {
  tabs.forEach((tab, index) => {
    tab.ariaSelected = index === chosen;
    tab.tabIndex = index === chosen ? 0 : -1;
    sections[index].hidden = index !== chosen;
  });
}
tabs.forEach((tab, index) => {
  tab.onclick = () => show(index);
  tab.onkeydown = ({ key }) => {
    const next = tabs[index + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    next?.click();
    next?.focus();
  };
});
document.querySelector("nav").hidden = false;
show(0);

for (const each of all("[data-func]")) {
  const id = each.dataset.func;
  each.onclick = () => {
    const row = document.getElementById(`f${id}`);
    show(0);
    row.open = true;
    // scrollIntoView would also scroll a notebook around this page.
    row.firstChild.focus({ preventScroll: true });
    scrollBy({ top: row.getBoundingClientRect().top - innerHeight / 3 });
  };
  if (each.tagName === "g") {
    const own = edges.filter(({ dataset }) => dataset.from === id || dataset.to === id);
    each.onpointerenter = each.onpointerleave = ({ type }) =>
      own.forEach((edge) => {
        edge.classList.toggle("lit", type === "pointerenter");
        edges[0].parentNode.querySelector("g").before(edge);
      });
  }
}

const [graph, fit] = all(".graph, .fit");
fit.onclick = () => (fit.ariaPressed = graph.classList.toggle("fitted"));
new ResizeObserver(() => {
  // A graph that is only a little too wide is still legible when it is shrunk.
  const ratio = graph.firstChild.width.baseVal.value / graph.clientWidth;
  graph.classList.toggle("snug", ratio < 1.25);
  fit.hidden = ratio < 1.25;
}).observe(graph);
