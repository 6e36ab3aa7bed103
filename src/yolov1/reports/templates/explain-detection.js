// The stages from the network's layers to the detections.

function classBars(values, raw) {
  const bars = data.shown.map((label, index) => element("div", "",
    element("span", "class-name", names[label]),
    styled(element("i", "bar"), { width: `${100 * Math.max(0, Math.min(1, values[index]))}%`, background: colours[label] }),
    element("span", "raw", raw ? fixed(raw[index]) : ""),
    element("span", "value", fixed(values[index]))));
  const cut = data.shown.length < names.length ? [note(`These are the ${data.shown.length} best-scoring of ${names.length} classes.`)] : [];
  return [element("div", "classes", bars), ...cut];
}
const LINEAR_NOTE = `As in the paper, the last layer is linear, with no sigmoid or softmax. A confidence or a probability can therefore
  be a little under 0 or over 1. For the scores, negative values become 0, and a score over 1 becomes 1.`;
function cellNumbers() {
  const raw = data.raw[state.cell], classes = raw.slice(5 * slots), boxOf = slot => state.cell * slots + slot;
  return [
    heading(`The raw numbers at ${chosenCell()}`),
    table("cell", ["", ...data.fields], range(slots).map(slot => [slotName(slot), ...raw.slice(5 * slot, 5 * slot + 5).map(value => fixed(value))])),
    heading("Decoded, in the image's pixels"),
    table("decoded", ["", "x1", "y1", "x2", "y2", "confidence"],
      range(slots).map(slot => [slotName(slot), ...inImagePixels(data.boxes[boxOf(slot)]), fixed(data.confidence[boxOf(slot)])])),
    heading(data.linear ? "Class probabilities, which the cell's boxes share" : "Each class's raw number, and then its probability"),
    ...(data.linear ? [...classBars(classes), note(LINEAR_NOTE)] : classBars(data.probabilities[state.cell], classes)),
  ];
}
const keptSteps = () => data.steps.filter(step => step.score >= state.threshold);

views.layers = () => {
  const rows = [...document.querySelectorAll("#layers [data-side]")], count = Number(rows.at(state.layer)?.dataset.side ?? side);
  for (const row of rows) row.classList.toggle("chosen", row === rows.at(state.layer));
  dim(0.15); gridLines(count);
  return {
    title: "From pixels to a grid",
    description: `The image is stretched to a square and passes through these layers once. An output is height × width × channels,
      and BN is batch normalisation. Point at a layer to see the size of its feature map on the image.`,
    details: [],
  };
};

views.grid = () => {
  dim(0.15); gridLines(); fill(cellBox(state.cell), WHITE, 0.25); markCell(); drawCellBoxes();
  return {
    title: "Each cell makes its own prediction",
    key: [CELL_KEY(), ...range(slots).map(slotName)],
    description: `Point at a cell, or use the arrow keys. x and y give a box's centre, measured in cells from the cell's top left
      corner. ${data.fieldMeanings}`,
    details: cellNumbers(),
  };
};

views.confidence = () => {
  dim(0.5);
  for (const cell of cells) fill(cellBox(cell), ORANGE, cellConfidence[cell]);
  gridLines(); markCell();
  return {
    title: "Where is there an object?",
    key: [CELL_KEY(), keyed(ORANGE, "confidence 1"), keyed("#333", "confidence 0")],
    description: `Confidence is the probability that an object has its centre in this cell, times the IoU that the box expects to
      have with that object. Each cell shows its most confident box.`,
    details: cellNumbers(),
  };
};

views.classes = () => {
  dim(0.3);
  for (const cell of cells) fill(cellBox(cell), colours[data.bestClass[cell]], 0.1 + 0.6 * Math.max(...data.probabilities[cell]));
  gridLines(); markCell();
  const counts = {};
  for (const label of data.bestClass) counts[label] = (counts[label] ?? 0) + 1;
  return {
    title: "If there is an object, what is it?",
    key: classKey(data.bestClass.toSorted((a, b) => counts[b] - counts[a])),
    description: `Each cell has the colour of its most probable class. Empty cells are never trained on classes, so their classes
      mean nothing. Their low confidence removes them later.`,
    details: cellNumbers(),
  };
};

views.boxes = () => {
  dim(0.45);
  data.boxes.forEach((box, index) => outline(box, WHITE, 0.7 + 5 * Math.min(1, data.confidence[index]), (side > 14 ? 0.1 : 0.3) + data.confidence[index]));
  markCell(); drawCellBoxes();
  return {
    title: `All ${data.boxes.length} boxes`,
    key: [...range(slots).map(slotName), keyed(WHITE, "the boxes of the other cells")],
    description: `Every cell predicts ${plural(slots, "box")}, even if it sees no object. A thicker line means a higher confidence.`,
    details: cellNumbers(),
  };
};

views.scores = () => {
  const found = data.candidates.filter(one => one.score >= state.threshold).sort((a, b) => b.score - a.score);
  dim(0.3);
  for (const one of found.toReversed()) outline(data.boxes[one.box], colours[one.label], 1 + 3 * one.score, 0.45 + one.score);
  const toRow = one => [element("span", "", className(one.label), element("br", ""), boxName(one.box)),
    fixed(data.confidence[one.box]), `× ${fixed(one.probability)}`, `= ${fixed(one.score)}`];
  return {
    title: "Score = confidence × probability",
    key: classKey(found.map(one => one.label)),
    description: `Each box gets a score for each class, which makes ${data.boxes.length * names.length} scores. ${selection.rule === "best"
      ? "A box's best score is a candidate if it reaches the threshold." : "Those that reach the threshold are the candidates."}${found.some(one => one.score >= 1) ? " A product over 1 becomes 1." : ""}`,
    details: [heading(`${plural(found.length, "candidate")} at this threshold`),
      ...longTable("candidates", ["class and box", "confidence", "probability", "score"], found, toRow)],
  };
};

function nmsDescription() {
  const others = selection.agnostic_nms ? "the other boxes" : "the other boxes of its class";
  const effect = {
    hard: `removes ${others} whose IoU with it is above ${selection.iou}`,
    linear: `multiplies by 1 − IoU the scores of ${others} whose IoU with it is above ${selection.iou}`,
    gaussian: `multiplies by exp(−IoU² / ${selection.iou}) the scores of ${others}`,
    none: "leaves the others alone, because NMS is turned off",
  }[selection.nms];
  const soft = ["linear", "gaussian"].includes(selection.nms) ? " A box is removed when its score falls under the threshold." : "";
  const crossClass = selection.cross_class_iou < 1 && selection.nms !== "none" && !selection.agnostic_nms
    ? ` A box of another class is removed if the IoU is above ${selection.cross_class_iou}.` : "";
  return `Several cells see the same object. Each step keeps the best box that is left, and ${effect}.${soft}${crossClass}`;
}

views.nms = () => {
  const all = keptSteps(), done = all.slice(0, state.step), current = done.at(-1);
  const scores = data.candidates.map(candidate => candidate.score);  // replayed from the recorded steps
  let affected = [];
  for (const step of done) {
    affected = step.overlapping.filter(([index]) => scores[index] >= state.threshold)
      .map(([index, iou, after]) => ({ index, iou, after, before: scores[index], removed: after < state.threshold || after === 0 }));
    for (const [index, , after] of step.overlapping) scores[index] = after || -1;
    scores[step.winner] = -1;
  }
  affected.sort((a, b) => b.before - a.before);
  const boxOf = index => data.boxes[data.candidates[index].box], labelOf = index => data.candidates[index].label;
  const nameOf = index => boxName(data.candidates[index].box);
  const waiting = range(scores.length).filter(index => scores[index] >= state.threshold);
  const isSoft = ["linear", "gaussian"].includes(selection.nms), BLUE = SLOT_COLOURS[1];
  dim(0.45);
  for (const index of waiting) outline(boxOf(index), WHITE, 1, 0.6);
  for (const step of done.slice(0, -1)) outline(boxOf(step.winner), BLUE, 2.5);
  for (const one of affected) outline(boxOf(one.index), one.removed ? RED : ORANGE, 2, 1, DASHED);
  const view = {
    title: "Non-maximum suppression",
    key: [keyed(GREEN, "kept now"), keyed(RED, "removed"), ...(isSoft ? [keyed(ORANGE, "score lowered")] : []), keyed(BLUE, "kept earlier"), keyed(WHITE, "waiting")],
    description: nmsDescription(),
  };
  if (!current) return { ...view, details: [heading(`Before the first step: ${plural(waiting.length, "candidate")}`)] };

  const label = labelOf(current.winner), removed = affected.filter(one => one.removed).length;
  outline(boxOf(current.winner), GREEN, 4);
  caption(boxOf(current.winner), `${names[label]} ${fixed(current.score, 2)}`, GREEN);
  if (affected.length) caption(boxOf(affected[0].index), `IoU ${fixed(affected[0].iou, 2)}`, affected[0].removed ? RED : ORANGE, true);
  const toRow = one => [(labelOf(one.index) === label ? "" : `${names[labelOf(one.index)]} from `) + nameOf(one.index),
    fixed(one.before), fixed(one.iou), one.removed ? "removed" : fixed(one.after)];
  const lowered = isSoft ? ` and lowers the score of ${affected.length - removed}` : "";
  return { ...view, details: [
    heading(`Step ${done.length} of ${all.length}`),
    element("p", "kept", keyed(GREEN, `${names[label]} ${fixed(current.score)} from ${nameOf(current.winner)} is kept.`)),
    element("p", "effect", keyed(RED, `It removes ${plural(removed, "box")}${lowered}. Still waiting: ${waiting.length}.`)),
    ...(affected.length ? longTable("overlapping", ["box", "score", "IoU", "new score"], affected, toRow) : []),
    ...(all.length === 1 && !affected.length && state.threshold > selection.floor ? [note("Lower the threshold to give NMS more candidates.")] : []),
  ] };
};

views.result = () => {
  const found = keptSteps().map(step => ({ ...step, label: data.candidates[step.winner].label }));
  for (const one of found) outline(one.final, colours[one.label], 3);
  const captioned = found.length > 8 ? found.slice(0, 3) : found;  // In a crowd, captions would hide the objects.
  for (const one of captioned.toReversed()) caption(one.final, `${names[one.label]} ${fixed(one.score, 2)}`, colours[one.label]);
  const voted = selection.vote < 1 && selection.nms !== "none";
  const toRow = one => [className(one.label), fixed(one.score), ...inImagePixels(one.final)];
  return {
    title: plural(found.length, "detection"),
    key: classKey(found.map(one => one.label)),
    description: `These are the boxes that yolov1 detect reports, in the image's pixels.${voted
      ? " Box voting has moved each one to the weighted mean of the boxes that overlap it." : ""}`,
    details: longTable("result", ["class", "score", "x1", "y1", "x2", "y2"], found, toRow, "", 100),
  };
};
