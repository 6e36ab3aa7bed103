// The Target and Loss stages, which need the image's ground truth.

const BOX_TARGETS = ["x", "y", "√w", "√h"], MOST_CLASS_ROWS = 4;
const ownerOf = cell => loss.objects.find(object => object.cell === cell && object.wanted);
const termName = name => name.replace("_", " ");
function drawGroundTruth() {
  const few = loss.objects.length + loss.difficult.length <= 12;
  for (const object of loss.difficult) {
    outline(object.box, GREY, 2, 1, [2, 3]);
    if (few) caption(object.box, `${names[object.label] ?? "another class"} (difficult)`, GREY, true);
  }
  for (const object of loss.objects) {
    const colour = object.wanted ? GREEN : ORANGE;
    outline(object.box, colour, object.cell === state.cell ? 3.5 : 2, 1, object.wanted ? [] : DASHED);
    centreDot(object.box, colour);
    if (few || object.cell === state.cell) caption(object.box, names[object.label], colour);
  }
}
const groundTruthKey = () => [
  keyed(GREEN, "ground truth"),
  ...(loss.objects.some(object => !object.wanted) ? [keyed(ORANGE, "loses its cell")] : []),
  ...(loss.difficult.length ? [keyed(GREY, "difficult")] : []),
  CELL_KEY(),
];

views.target = () => {
  const owner = ownerOf(state.cell), lost = loss.objects.filter(object => !object.wanted);
  dim(0.3); gridLines();
  for (const object of loss.objects) fill(cellBox(object.cell), GREEN, 0.35);
  if (owner) drawCellBoxes();
  drawGroundTruth(); markCell();
  const rows = range(slots).map(slot => [slotName(slot), owner ? fixed(owner.ious[slot]) : "–",
    ...(owner?.slot === slot ? [...owner.wanted, owner.wantedConfidence].map(value => fixed(value)) : ["–", "–", "–", "–", fixed(0)])]);
  const wanted = !owner ? "No object has its centre here. Every box should have confidence 0, and nothing else is trained."
    : `Box ${owner.slot + 1} is responsible for the ${names[owner.label]}${slots === 1 ? "" : owner.ious[owner.slot] > 0
      ? ", because it has the highest IoU" : ", because no box overlaps it and this box is the nearest"}.
      Its confidence should be ${loss.wantsIou ? "its IoU" : "1"}${slots > 1 ? ", and the confidence of every other box should be 0" : ""}.
      The probability of ${names[owner.label]} should be 1, and that of every other class 0. A dash marks a value that is not trained.`;
  const toRow = object => [className(object.label), ...(object.cell === undefined ? ["–", "difficult, so not trained on"]
    : [cellName(object.cell), object.wanted ? `box ${object.slot + 1}` : `loses its cell to ${names[loss.objects[object.lostTo].label]}`])];
  // The objects that are not trained on come first, and are never folded away.
  const objects = [...lost, ...loss.difficult, ...loss.objects.filter(object => object.wanted)];
  return {
    title: "What the ground truth asks for",
    key: [...groundTruthKey(), ...range(slots).map(slotName)],
    description: `The cell that holds an object's centre is responsible for that object. A cell holds only one object, so if two
      centres share a cell, the smaller object gets it.`,
    details: [
      heading(`The wanted values at ${chosenCell()}`), table("target", ["", "IoU", ...BOX_TARGETS, "confidence"], rows), note(wanted),
      heading(`The image has ${plural(objects.length, "object")}`),
      ...longTable("objects", ["object", "cell", "responsible"], objects, toRow, "wraps", lost.length + loss.difficult.length + 12),
    ],
  };
};

// For each term: what it covers in the chosen cell, and its rows of [name, predicted, wanted].
function termInputs() {
  const owner = ownerOf(state.cell), confidence = slot => loss.confidence[state.cell * slots + slot];
  const others = range(slots).filter(slot => slot !== owner?.slot);
  const noObject = [owner ? "every other box" : "every box", others.map(slot => [`confidence ${slot + 1}`, confidence(slot), 0])];
  if (!owner) return { no_object: noObject };
  const box = `box ${owner.slot + 1}`, coordinates = BOX_TARGETS.map((name, index) => [name, owner.predicted[index], owner.wanted[index]]);
  return {
    centre: [box, coordinates.slice(0, 2)],
    size: [box, coordinates.slice(2)],
    object: [loss.wantsIou ? `${box}, which should predict its IoU` : box, [[`confidence ${owner.slot + 1}`, confidence(owner.slot), owner.wantedConfidence]]],
    no_object: noObject,
    class: ["largest errors first", owner.classes.map(([label, probability]) => [element("span", "class-name", names[label]), probability, Number(label === owner.label)])],
  };
}
function spanningRow(kind, ...children) {
  return element("tr", kind, Object.assign(element("td", "", ...children), { colSpan: 4 }));
}
function cellLossTable() {
  const inputs = termInputs(), squared = ([, predicted, wanted]) => (predicted - wanted) ** 2;
  const rows = Object.entries(loss.terms).flatMap(([name, term]) => {
    const [covers, values] = inputs[name] ?? ["this cell has no object", []];
    const shown = name === "class" && !state.expanded ? values.slice(0, MOST_CLASS_ROWS) : values;
    const folded = name === "class" && values.length ? names.length - shown.length : 0;
    return [
      spanningRow("term", element("strong", "", termName(name)), `: ${values.length || !inputs[name] ? covers : "this cell has no other box"}`),
      ...shown.map(row => tableRow([row[0], fixed(row[1], 4), fixed(row[2], 4), fixed(squared(row), 5)], "value")),
      ...(folded ? [tableRow([`${folded} more`, "", "", fixed(sum(values.slice(shown.length).map(squared)) + ownerOf(state.cell).otherClasses, 5)], "value")] : []),
      spanningRow("result", `weight ${term.weight} × ${fixed(term.errors[state.cell], 5)} = ${fixed(term.results[state.cell], 5)}`),
    ];
  });
  const made = table("cell-loss", ["", "predicted", "wanted", "difference²"], rows);
  return inputs.class?.[1].length > MOST_CLASS_ROWS ? [made, expandButton("Show more classes")] : [made];
}

views.loss = () => {
  const terms = Object.entries(loss.terms), cellLoss = cell => sum(terms.map(([, term]) => term.results[cell]));
  const shade = loss.terms[$("term").value]?.results ?? cells.map(cellLoss);
  const highest = shade.reduce((a, b) => Math.max(a, b), 1e-9);
  dim(0.5);
  for (const cell of cells) fill(cellBox(cell), RED, 0.85 * Math.sqrt(shade[cell] / highest));
  gridLines(); drawGroundTruth(); markCell();
  const rows = terms.map(([name, term]) => [termName(name), fixed(sum(term.errors), 5), `× ${term.weight}`, fixed(sum(term.results), 5)]);
  return {
    title: "The paper's five loss terms",
    key: [keyed(RED, "a high loss"), ...groundTruthKey()],
    description: `Each term is a weight times a sum of squared differences. Point at a cell to see its numbers, which are rounded.${data.linear
      ? "" : " This model may have been trained with another loss."}`,
    details: [
      heading(`The loss at ${chosenCell()} is ${fixed(cellLoss(state.cell), 5)}`), ...cellLossTable(),
      heading(`The whole image: the sums over all ${cells.length} cells`),
      table("loss", ["term", "sum of differences²", "weight", "result"], [...rows, tableRow(["loss", "", "", fixed(sum(cells.map(cellLoss)), 5)], "total")]),
    ],
  };
};
