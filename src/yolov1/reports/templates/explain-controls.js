// Drawing the current view, and the controls that change it.

const tabs = [...$("tabs").children];

function render() {
  ({ width, height } = canvas.getBoundingClientRect());
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const steps = keptSteps().length;
  state.step = Math.max(0, Math.min(state.step, steps));
  Object.assign($("step"), { max: steps, value: state.step });
  $("back").ariaDisabled = String(state.step === 0);  // A button that is really disabled would lose the focus.
  $("forward").ariaDisabled = String(state.step === steps);
  $("threshold").value = state.threshold;
  $("threshold-value").textContent = fixed(state.threshold, state.threshold < 0.01 ? 3 : 2);
  for (const tab of tabs) Object.assign(tab, { ariaSelected: String(tab.dataset.view === state.view), tabIndex: tab.dataset.view === state.view ? 0 : -1 });
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.split(" ").includes(state.view);
  const { title, key = [], description, details } = views[state.view](), hadFocus = document.activeElement === $("expand");
  $("title").textContent = title;
  $("key").replaceChildren(...key);
  $("description").textContent = description;
  $("details").replaceChildren(...details);
  if (hadFocus) $("expand")?.focus();
}
function update(changes) {
  if (Object.entries(changes).every(([key, value]) => state[key] === value)) return;
  // If the page became shorter, the browser would scroll, and the controls would move under the reader's finger.
  const layout = $("panel").parentElement;
  layout.style.minHeight = "view" in changes || "expanded" in changes ? "" : `${layout.getBoundingClientRect().height}px`;
  Object.assign(state, changes);
  render();
}
function showView(view) {
  // The Target and Loss stages are about the cells that hold an object, so they start at one.
  const startsAtObject = ["target", "loss"].includes(view) && !state.pinned && !ownerOf(state.cell);
  update({ view, expanded: false, cell: startsAtObject ? loss.objects[0]?.cell ?? state.cell : state.cell });
}
const inGrid = value => Math.max(0, Math.min(side - 1, Math.floor(value)));
const cellAt = event => inGrid(event.offsetY / height * side) * side + inGrid(event.offsetX / width * side);
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
function onArrows(target, move) {
  target.addEventListener("keydown", event => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    move(...ARROWS[event.key]);
  });
}

canvas.onmousemove = event => state.pinned || update({ cell: cellAt(event) });
canvas.onclick = event => update({ cell: cellAt(event), pinned: !(state.pinned && state.cell === cellAt(event)) });
onArrows($("stage"), (across, down) => update(state.view === "nms" ? { step: state.step + across + down }
  : { cell: inGrid(state.cell / side + down) * side + inGrid(state.cell % side + across) }));
for (const tab of tabs) tab.onclick = () => showView(tab.dataset.view);
onArrows($("tabs"), (across, down) => {
  const next = tabs.at((tabs.findIndex(tab => tab.dataset.view === state.view) + across + down) % tabs.length);
  next.click();
  next.focus();
});
document.querySelectorAll("#layers [data-side]").forEach((row, layer) => { row.onpointerenter = () => update({ layer }); });
$("threshold").oninput = event => update({ threshold: Math.max(selection.floor, Number(fixed(event.target.valueAsNumber, 2))) });
$("step").oninput = event => update({ step: event.target.valueAsNumber });
$("back").onclick = () => update({ step: state.step - 1 });
$("forward").onclick = () => update({ step: state.step + 1 });
$("term").append(...Object.keys(loss?.terms ?? {}).map(name => new Option(termName(name), name)));
$("term").onchange = render;
// On a narrow screen the image stays over the panel, so a control that gets the focus must come out from under it.
$("panel").addEventListener("focusin", ({ target }) => {
  const above = $("left").getBoundingClientRect(), own = target.getBoundingClientRect();
  if (own.left < above.right && own.top < above.bottom) scrollBy(0, own.top - above.bottom - 8);
});
new ResizeObserver(render).observe(canvas);
render();
