// Draws what the package computed. Nothing here decodes a grid or compares two boxes.
"use strict";
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { side, slots, names, colours, lesson, selection } = data;
const SLOT_COLOURS = ["#ffd23f", "#38d6ff", "#ff7ad9", "#9dff6b"];
const RED = "#ff4d5e", GREEN = "#22d37f", MOST_ROWS = 14;
const range = count => [...Array(count).keys()];
const cells = range(side * side);
const cellOf = box => Math.floor(box / slots);
const place = cell => `row ${Math.floor(cell / side)}, column ${cell % side}`;
const fixed = (value, places = 3) => value.toFixed(places).replace(/^-(0\.0+)$/, "$1");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;
const cellConfidence = cells.map(cell => Math.max(...data.confidence.slice(cell * slots, (cell + 1) * slots)));
const state = { view: "grid", cell: cellConfidence.indexOf(Math.max(...cellConfidence)), pinned: false, threshold: selection.threshold, step: 1 };

// Elements. Strings become text nodes, so no name can be taken for markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.flat());
  return made;
}
function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}
const keyed = (colour, text) => element("span", "", styled(element("i", "dot"), { background: colour }), text);
const className = label => keyed(colours[label], names[label]);
const heading = text => element("h3", "", text);
const note = text => element("p", "note", text);
function table(id, header, rows, most = Infinity) {
  const line = (tag, values) => element("tr", "", values.map(value => element(tag, "", value)));
  const made = element("table", "rows", line("th", header), rows.slice(0, most).map(row => line("td", row)));
  made.id = id;
  return rows.length > most ? [made, note(`and ${rows.length - most} more`)] : [made];
}

// The canvas. Boxes are fractions of the picture.

const canvas = $("overlay"), pen = canvas.getContext("2d");
let width = 0, height = 0;
const inPixels = ([x1, y1, x2, y2]) => [x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height];
function cellBox(cell) {
  const column = cell % side, row = Math.floor(cell / side);
  return [column / side, row / side, (column + 1) / side, (row + 1) / side];
}
function fill(box, colour, alpha) {
  Object.assign(pen, { fillStyle: colour, globalAlpha: Math.min(1, alpha) });
  pen.fillRect(...inPixels(box));
}
function outline(box, colour, lineWidth, alpha = 1, dash = []) {
  Object.assign(pen, { strokeStyle: colour, lineWidth, globalAlpha: Math.min(1, alpha) });
  pen.setLineDash(dash);
  pen.strokeRect(...inPixels(box));
}
function centreDot([x1, y1, x2, y2], colour) {
  Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 1.5, globalAlpha: 1 });
  pen.setLineDash([]);
  pen.beginPath();
  pen.arc((x1 + x2) / 2 * width, (y1 + y2) / 2 * height, 4, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
}
function caption(box, text, colour, below = false) {
  Object.assign(pen, { font: "600 13px system-ui, sans-serif", fillStyle: colour, globalAlpha: 1 });
  const length = pen.measureText(text).width + 10;
  const x = Math.max(0, Math.min(box[0] * width - 1, width - length));
  const y = Math.max(0, Math.min((below ? box[3] : box[1]) * height - 19, height - 19));
  pen.fillRect(x, y, length, 19);
  pen.fillStyle = "#000";
  pen.fillText(text, x + 5, y + 14);
}
const dim = alpha => fill([0, 0, 1, 1], "#000", alpha);
function gridLines() {
  for (let line = 1; line < side; line++) {
    for (const box of [[line / side, 0, line / side, 1], [0, line / side, 1, line / side]]) outline(box, "#fff", 1, side > 14 ? 0.25 : 0.55);
  }
}
const markCell = () => outline(cellBox(state.cell), "#fff", 3);
function cellBoxes() {
  for (const slot of range(slots)) {
    const box = state.cell * slots + slot, colour = SLOT_COLOURS[slot % SLOT_COLOURS.length];
    outline(data.boxes[box], colour, 1.5 + 4 * Math.min(1, data.confidence[box]));
    centreDot(data.boxes[box], colour);
  }
}

// The panel's shared parts.

const BOX_FIELDS = ["x", "y", ...(data.roots ? ["√w", "√h"] : ["w", "h"]), "confidence"];
function classBars(values, raw) {
  const bars = data.shown.map((label, index) => element("div", "",
    element("span", "", names[label]),
    styled(element("i", "bar"), { width: `${100 * Math.max(0, Math.min(1, values[index]))}%`, background: colours[label] }),
    element("span", "raw", raw ? fixed(raw[index]) : ""),
    element("span", "value", fixed(values[index]))));
  const cut = data.shown.length < names.length ? [note(`The ${data.shown.length} best-scoring of ${names.length} classes.`)] : [];
  return [element("div", "classes", bars), ...cut];
}
const slotName = slot => keyed(SLOT_COLOURS[slot % SLOT_COLOURS.length], `box ${slot + 1}`);
function cellNumbers() {
  const raw = data.raw[state.cell], classes = raw.slice(5 * slots);
  const rows = range(slots).map(slot => [slotName(slot), ...raw.slice(5 * slot, 5 * slot + 5).map(value => fixed(value)),
    ...(data.linear ? [] : [fixed(data.confidence[state.cell * slots + slot])])]);
  return [
    heading(`The cell at ${place(state.cell)}${state.pinned ? " (held; click again to let go)" : ""}`),
    ...table("cell", ["", ...BOX_FIELDS, ...(data.linear ? [] : ["activated"])], rows),
    heading(data.linear ? "Class probabilities, which its boxes share" : "Classes: the raw number, then the probability"),
    ...(data.linear ? classBars(classes) : classBars(data.probabilities[state.cell], classes)),
  ];
}
const passing = () => data.candidates.filter(candidate => candidate.score >= state.threshold);
const course = () => data.steps.filter(step => step.score >= state.threshold).slice(0, selection.limit);
const ownerOf = cell => lesson.objects.find(object => object.cell === cell && object.target);
function drawObjects() {
  for (const object of lesson.objects) {
    const colour = object.target ? GREEN : RED;
    outline(object.box, colour, object.cell === state.cell ? 3.5 : 2, 1, object.target ? [] : [6, 4]);
    centreDot(object.box, colour);
    if (lesson.objects.length <= 12 || object.cell === state.cell) caption(object.box, names[object.label], colour);
  }
}

// Each view draws on the picture, and returns its title, its story and its details.

const views = {
  grid() {
    dim(0.15); gridLines(); fill(cellBox(state.cell), "#fff", 0.25); markCell(); cellBoxes();
    return ["Each cell makes its own guess", `Point at a cell, or use the arrow keys. x and y place a box's centre from the cell's
      corner, in cells. ${data.roots ? "√w and √h are the square roots of" : "w and h are"} its width and height, as fractions
      of the picture.`, cellNumbers()];
  },
  confidence() {
    dim(0.5);
    for (const cell of cells) fill(cellBox(cell), SLOT_COLOURS[0], cellConfidence[cell]);
    gridLines(); markCell();
    return ["Where is there an object?", `Confidence is the chance that an object is centred here, times the IoU that the box
      expects to have with it. The brighter a cell, the more confident its best box.`, cellNumbers()];
  },
  classes() {
    dim(0.3);
    for (const cell of cells) fill(cellBox(cell), colours[data.bestClass[cell]], 0.1 + 0.6 * Math.max(...data.probabilities[cell]));
    gridLines(); markCell();
    const count = label => data.bestClass.filter(best => best === label).length;
    const commonest = [...new Set(data.bestClass)].sort((a, b) => count(b) - count(a)).slice(0, 12);
    return ["If there is one, what is it?", `Each cell in the colour of its likeliest class. Empty cells are never trained on
      classes, so they say anything; their low confidence silences them.`,
    [element("div", "legend", commonest.map(className)), ...cellNumbers()]];
  },
  boxes() {
    dim(0.45);
    data.boxes.forEach((box, index) => outline(box, "#fff", 0.7 + 5 * Math.min(1, data.confidence[index]), (side > 14 ? 0.1 : 0.3) + data.confidence[index]));
    markCell(); cellBoxes();
    return [`All ${data.boxes.length} boxes`, `Every cell predicts ${plural(slots, "box")}, whatever it sees. The thicker a box,
      the higher its confidence.`, cellNumbers()];
  },
  scores() {
    const found = passing().sort((a, b) => b.score - a.score);
    dim(0.3);
    for (const one of found.toReversed()) outline(data.boxes[one.box], colours[one.label], 1 + 3 * one.score, 0.45 + one.score);
    const rows = found.map(one => [className(one.label), `${Math.floor(cellOf(one.box) / side)}, ${cellOf(one.box) % side}`,
      fixed(data.confidence[one.box]), `× ${fixed(one.probability)}`, `= ${fixed(one.score)}`]);
    return ["Score = confidence × probability", `Each box gets a score for each class: ${data.boxes.length * names.length} in all.
      The threshold keeps the few that matter.`,
    [heading(`${plural(found.length, "candidate")} at this threshold`), ...table("candidates", ["class", "cell", "confidence", "probability", "score"], rows, MOST_ROWS)]];
  },
  nms() {
    const all = course(), done = all.slice(0, state.step), current = done.at(-1);
    const scores = data.candidates.map(candidate => candidate.score);  // replayed from the recorded steps
    let rivals = [];
    for (const step of done) {
      rivals = step.rivals.filter(([rival]) => scores[rival] >= state.threshold).map(([rival, iou, after]) => ({ rival, iou, after, before: scores[rival] }));
      for (const [rival, , after] of step.rivals) scores[rival] = after;
      scores[step.winner] = -1;
    }
    rivals.sort((a, b) => b.before - a.before);
    const boxOf = index => data.boxes[data.candidates[index].box], labelOf = index => data.candidates[index].label;
    const waiting = range(scores.length).filter(index => scores[index] >= state.threshold);
    dim(0.45);
    for (const index of waiting) outline(boxOf(index), "#fff", 1, 0.6);
    for (const step of done.slice(0, -1)) outline(boxOf(step.winner), colours[labelOf(step.winner)], 2.5);
    for (const { rival } of rivals) outline(boxOf(rival), RED, 2, 1, [6, 4]);
    const effect = { hard: `drop those of its class that overlap it by more than IoU ${selection.iou}`,
      linear: `multiply by 1 − IoU the scores of those of its class that overlap it by more than ${selection.iou}`,
      gaussian: "lower the scores of those of its class, the more the more they overlap it", none: "leave the others alone" };
    const story = `Several cells see the same object. Keep the best box, ${effect[selection.nms]}, and repeat.`;
    if (!current) return ["Non-maximum suppression", story, [heading(`Before the first step: ${plural(waiting.length, "candidate")}`)]];
    const label = labelOf(current.winner);
    outline(boxOf(current.winner), GREEN, 4);
    caption(boxOf(current.winner), `${names[label]} ${fixed(current.score, 2)}`, GREEN);
    if (rivals.length) caption(boxOf(rivals[0].rival), `IoU ${fixed(rivals[0].iou, 2)}`, RED, true);
    const rows = rivals.map(({ rival, iou, before, after }) => [place(cellOf(data.candidates[rival].box)), fixed(before), fixed(iou),
      after >= state.threshold ? fixed(after) : "out"]);
    return ["Non-maximum suppression", story, [
      heading(`Step ${done.length} of ${all.length}`),
      element("p", "", keyed(GREEN, `${names[label]} ${fixed(current.score)} from ${place(cellOf(data.candidates[current.winner].box))} is kept.`)),
      element("p", "", keyed(RED, `It suppresses ${plural(rivals.length, "box")}. ${waiting.length} still waiting.`)),
      ...(rivals.length ? table("rivals", ["from", "score", "IoU", "now"], rows, MOST_ROWS - 4) : [])]];
  },
  result() {
    const found = course().map(step => ({ ...step, label: data.candidates[step.winner].label }));
    for (const one of found) outline(one.final, colours[one.label], 3);
    for (const one of found.toReversed()) caption(one.final, `${names[one.label]} ${fixed(one.score, 2)}`, colours[one.label]);
    const rows = found.map(one => [className(one.label), fixed(one.score), ...one.final.map((value, index) => fixed(value * (index % 2 ? data.height : data.width), 0))]);
    const voting = selection.vote < 1 ? " Each box has moved to the score-weighted mean of those that overlap it." : "";
    return [plural(found.length, "detection"), `What is left, in the picture's pixels.${voting}`, table("result", ["class", "score", "x1", "y1", "x2", "y2"], rows, 100)];
  },
  target() {
    dim(0.3); gridLines();
    for (const object of lesson.objects) fill(cellBox(object.cell), GREEN, 0.35);
    drawObjects(); markCell();
    const owner = ownerOf(state.cell);
    if (owner) outline(data.boxes[state.cell * slots + owner.slot], SLOT_COLOURS[owner.slot % SLOT_COLOURS.length], 2.5);
    const objects = lesson.objects.map(object => [className(object.label), place(object.cell),
      object.target ? `box ${object.slot + 1}, IoU ${fixed(object.iou, 2)}` : `loses it to ${names[lesson.objects[object.lostTo].label]}`]);
    const rows = range(slots).map(slot => [slotName(slot), ...(owner ? owner.target : [0, 0, 0, 0, 0]).map(value => fixed(value))]);
    return ["What the labels ask for", `The cell that holds an object's centre answers for it, through its box with the higher IoU.
      A cell holds one object: the smaller.`, [
      ...table("objects", ["object", "cell", "responsible"], objects, MOST_ROWS),
      heading(`The target at ${place(state.cell)}`), ...table("target", ["", "x", "y", "√w", "√h", "confidence"], rows),
      ...classBars(data.shown.map(label => Number(owner?.label === label)))]];
  },
  loss() {
    const terms = Object.entries(lesson.terms), sum = values => values.reduce((a, b) => a + b, 0);
    const shade = lesson.terms[$("term").value] ?? cells.map(cell => sum(terms.map(([, values]) => values[cell])));
    const highest = Math.max(...shade, 1e-9);
    dim(0.5);
    for (const cell of cells) fill(cellBox(cell), RED, 0.85 * Math.sqrt(shade[cell] / highest));
    gridLines(); drawObjects(); markCell();
    const rows = terms.map(([name, values]) => [`${name.replace("_", " ")} × ${lesson.weights[name === "class" ? "classes" : name]}`, fixed(values[state.cell], 4), fixed(lesson.totals[name], 4)]);
    rows.push(["sum", fixed(sum(terms.map(([, values]) => values[state.cell])), 4), fixed(sum(Object.values(lesson.totals)), 4)]);
    const [made] = table("loss", ["term", place(state.cell), "whole picture"], rows);
    made.lastChild.className = "total";
    return ["The paper's five loss terms", `Squared errors of the responsible box's centre, size and confidence, of
      every other box's confidence, and of the classes in an object's cell.${data.linear ? "" : " This model may have learnt by another loss."}`, [made]];
  },
};

// Controls.

if (!lesson) for (const view of ["target", "loss"]) document.querySelector(`[data-view=${view}]`).remove();
const tabs = [...$("tabs").children];

function render() {
  ({ width, height } = canvas.getBoundingClientRect());
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const steps = course().length;
  state.step = Math.max(0, Math.min(state.step, steps));
  Object.assign($("step"), { max: steps, value: state.step });
  $("back").disabled = state.step === 0;
  $("forward").disabled = state.step === steps;
  $("threshold").value = state.threshold;
  $("threshold-value").textContent = fixed(state.threshold, 2);
  for (const tab of tabs) Object.assign(tab, { ariaSelected: String(tab.dataset.view === state.view), tabIndex: tab.dataset.view === state.view ? 0 : -1 });
  for (const control of document.querySelectorAll("[data-for]")) control.hidden = !control.dataset.for.split(" ").includes(state.view);
  const [title, story, details] = views[state.view]();
  $("title").textContent = title;
  $("story").textContent = story;
  $("details").replaceChildren(...details);
}
function update(changes) {
  if (Object.entries(changes).every(([key, value]) => state[key] === value)) return;
  Object.assign(state, changes);
  render();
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
for (const tab of tabs) tab.onclick = () => update({ view: tab.dataset.view });
onArrows($("tabs"), (across, down) => {
  const next = tabs.at((tabs.findIndex(tab => tab.dataset.view === state.view) + across + down) % tabs.length);
  next.click();
  next.focus();
});
$("threshold").min = selection.floor;
$("threshold").oninput = event => update({ threshold: Math.max(selection.floor, Number(fixed(event.target.valueAsNumber, 2))) });
$("step").oninput = event => update({ step: event.target.valueAsNumber });
$("back").onclick = () => update({ step: state.step - 1 });
$("forward").onclick = () => update({ step: state.step + 1 });
$("term").append(...Object.keys(lesson?.terms ?? {}).map(name => new Option(name.replace("_", " "), name)));
$("term").onchange = render;
$("stage").style.setProperty("--aspect", data.width / data.height);
$("picture").src = data.picture;
new ResizeObserver(render).observe(canvas);
render();
