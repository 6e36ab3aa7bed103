// The data, and the parts that the stages share. The page never decodes a grid or compares two boxes itself.
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { side, slots, names, colours, loss, selection } = data;
const SLOT_COLOURS = ["#ffd23f", "#38d6ff", "#ff7ad9", "#9dff6b"];
const RED = "#ff4d5e", GREEN = "#22d37f", ORANGE = "#ffa033", WHITE = "#fff", GREY = "#aab2bd", DASHED = [6, 4];
const range = count => [...Array(count).keys()];
const sum = values => values.reduce((a, b) => a + b, 0);
const cells = range(side * side);
const cellName = cell => `row ${Math.floor(cell / side)}, column ${cell % side}`;
const boxName = box => cellName(Math.floor(box / slots)) + (slots > 1 ? `, box ${box % slots + 1}` : "");
const slotColour = slot => SLOT_COLOURS[slot % SLOT_COLOURS.length];
const fixed = (value, places = 3) => value.toFixed(places).replace(/^-(0\.0+)$/, "$1");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : /[xs]$/.test(noun) ? "es" : "s"}`;
const inImagePixels = box => box.map((value, index) => fixed(value * (index % 2 ? data.height : data.width), 0));
const cellConfidence = cells.map(cell => Math.max(...data.confidence.slice(cell * slots, (cell + 1) * slots)));
const state = {
  view: "grid", cell: cellConfidence.indexOf(Math.max(...cellConfidence)), pinned: false,
  threshold: selection.threshold, step: 1, layer: -1, expanded: false,
};

// Each view draws on the image, and returns its title, its colour key, its description and its details.
const views = {};

// Elements. Strings become text nodes, so a class name can never be taken for markup.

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
const className = label => element("span", "class-name", keyed(colours[label] ?? GREY, names[label] ?? "another class"));
const classKey = labels => [...new Set(labels)].slice(0, 12).map(className);
const slotName = slot => keyed(slotColour(slot), `box ${slot + 1}`);
const heading = text => element("h3", "", text);
const note = text => element("p", "note", text);
const tableRow = (values, kind = "", tag = "td") => element("tr", kind, values.map(value => element(tag, "", value)));
function table(id, header, rows, kind = "") {
  const made = element("table", `rows ${kind}`, tableRow(header, "", "th"), rows.map(row => Array.isArray(row) ? tableRow(row) : row));
  return Object.assign(made, { id });
}
const expandButton = text => Object.assign(element("button", "", state.expanded ? "Show fewer" : text),
  { id: "expand", onclick: () => update({ expanded: !state.expanded }) });
// A table of the first items, with a button that shows the rest.
function longTable(id, header, items, toRow, kind = "", most = 12) {
  const made = table(id, header, (state.expanded ? items : items.slice(0, most)).map(toRow), kind);
  return items.length > most ? [made, expandButton(`Show all ${items.length}`)] : [made];
}

// The canvas. Boxes are fractions of the image.

const canvas = $("overlay"), pen = canvas.getContext("2d");
let width = 0, height = 0;
const onCanvas = ([x1, y1, x2, y2]) => [x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height];
function cellBox(cell) {
  const column = cell % side, row = Math.floor(cell / side);
  return [column / side, row / side, (column + 1) / side, (row + 1) / side];
}
function fill(box, colour, alpha) {
  Object.assign(pen, { fillStyle: colour, globalAlpha: Math.min(1, alpha) });
  pen.fillRect(...onCanvas(box));
}
function outline(box, colour, lineWidth, alpha = 1, dash = []) {
  Object.assign(pen, { strokeStyle: colour, lineWidth, globalAlpha: Math.min(1, alpha) });
  pen.setLineDash(dash);
  pen.strokeRect(...onCanvas(box));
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
function gridLines(count = side) {
  for (let line = 1; line < count; line++) {
    const at = line / count;
    for (const box of [[at, 0, at, 1], [0, at, 1, at]]) outline(box, WHITE, count > 60 ? 0.5 : 1, count > 14 ? 0.25 : 0.55);
  }
}
const markCell = () => outline(cellBox(state.cell), WHITE, 3);
function drawCellBoxes() {
  for (const slot of range(slots)) {
    const box = state.cell * slots + slot;
    outline(data.boxes[box], slotColour(slot), 1.5 + 4 * Math.min(1, data.confidence[box]));
    centreDot(data.boxes[box], slotColour(slot));
  }
}
const chosenCell = () => `${cellName(state.cell)}${state.pinned ? " (click it again to release it)" : ""}`;
const CELL_KEY = () => keyed(WHITE, "the chosen cell");
