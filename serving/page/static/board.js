// Draws what the server describes. A cell is 100 units wide.
const CELL = 100, MARGIN = 50;

export const same = (a, b) => String(a) === String(b);

export function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

export function drawBoard(svg, view, { flipped, picked, hints, active, marks, onCell }) {
  const rows = view.row_labels.length, columns = view.column_labels.length;
  const cells = view.row_labels.flatMap((_, row) => view.column_labels.map((_, column) => [row, column]));
  const at = ([row, column]) => ({
    x: MARGIN + CELL * ((flipped ? columns - 1 - column : column) + 0.5),
    y: MARGIN + CELL * ((flipped ? rows - 1 - row : row) + 0.5),
  });
  const disc = (cell, r, attributes) => draw(svg, "circle", { cx: at(cell).x, cy: at(cell).y, r, ...attributes });
  const square = (cell, attributes) =>
    draw(svg, "rect", { x: at(cell).x - CELL / 2, y: at(cell).y - CELL / 2, width: CELL, height: CELL, ...attributes });
  const segment = (from, to, attributes) =>
    draw(svg, "line", { x1: at(from).x, y1: at(from).y, x2: at(to).x, y2: at(to).y, ...attributes });
  const hasCount = (cell) => view.family === "board" && view.pieces.some((piece) => piece.text && same(piece.cell, cell));

  svg.replaceChildren();
  svg.setAttribute("class", view.family);
  svg.setAttribute("viewBox", `0 0 ${columns * CELL + 2 * MARGIN} ${rows * CELL + 2 * MARGIN}`);
  view.row_labels.forEach((label, row) => {
    draw(svg, "text", { x: MARGIN / 2, y: at([row, 0]).y, class: "coordinate" }, label);
    if (view.family === "go") segment([row, 0], [row, columns - 1], { class: "grid" });
  });
  view.column_labels.forEach((label, column) => {
    draw(svg, "text", { x: at([0, column]).x, y: rows * CELL + 1.5 * MARGIN, class: "coordinate" }, label);
    if (view.family === "go") segment([0, column], [rows - 1, column], { class: "grid" });
  });
  for (const cell of view.family === "go" ? [] : cells) {
    if (view.family === "connect4") disc(cell, 42, { class: "hole" });
    else square(cell, { class: view.family !== "chess" ? "grid" : (cell[0] + cell[1]) % 2 ? "dark" : "light" });
  }
  for (const cell of view.last?.origin ? [view.last.origin, view.last.target].filter(Array.isArray) : []) {
    square(cell, { class: "moved" });
  }
  if (Array.isArray(picked)) square(picked, { class: "picked-cell" });

  for (const { cell, side, text } of view.pieces) {
    const { x, y } = at(cell);
    if (view.family === "chess") {
      draw(svg, "text", { x, y, class: "glyph", fill: view.colors[side] }, text);
    } else if (view.family === "shogi") {
      const turn = Boolean(side) === flipped ? 0 : 180;
      draw(svg, "path", { d: "M0-44L29-31L38 42H-38L-29-31Z", class: "tile", transform: `translate(${x} ${y}) rotate(${turn})` });
      draw(svg, "text", { x, y: y + (turn ? -4 : 4), class: text.length > 1 ? "letters promoted" : "letters" }, text);
    } else {
      disc(cell, view.family === "go" ? 47 : 42, { class: "stone", fill: view.colors[side] });
      if (text) draw(svg, "text", { x, y, class: "count", fill: view.colors[1 - side] }, text);
    }
  }
  if (view.last?.target && !view.last.origin) disc(view.last.target, hasCount(view.last.target) ? 34 : 22, { class: "last" });

  for (const cell of hints) {
    if (hasCount(cell)) disc(cell, 46, { class: "ring" });
    else disc(cell, view.family === "go" ? 7 : 14, { class: "hint" });
  }
  for (const { origin, target, weight } of marks) {
    if (Array.isArray(origin)) segment(origin, target, { class: "arrow", opacity: 0.25 + 0.5 * weight });
  }
  // The first marks matter most, so they are drawn on top.
  for (const { origin, target, weight, text } of marks.toReversed()) {
    const { x, y } = at(target);
    // A mark goes below a piece's count, and not over it.
    const below = hasCount(target) ? 36 : 0;
    if (below) draw(svg, "rect", { x: x - 38, y: y + below - 16, width: 76, height: 32, rx: 16, class: "mark" });
    else disc(target, origin ? 32 : 40, { class: "mark", "fill-opacity": 0.6 + 0.4 * weight });
    draw(svg, "text", { x, y: y + below, class: "mark-text" }, text);
  }
  for (const cell of cells) {
    const live = active.some((each) => same(each, cell));
    const name = view.column_labels[cell[1]] + view.row_labels[cell[0]] || `row ${cell[0] + 1}, column ${cell[1] + 1}`;
    const button = live ? { role: "button", tabindex: 0, "aria-label": name } : {};
    const element = square(cell, { class: live ? "cell active" : "cell", "data-cell": cell, ...button });
    element.addEventListener("click", () => onCell(cell));
    element.addEventListener("keydown", (event) => event.key === "Enter" && onCell(cell));
  }
}
