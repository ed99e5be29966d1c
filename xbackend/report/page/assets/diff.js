// Two listings, aligned. Long runs of equal instructions are folded.

const CONTEXT_ROWS = 3;
const RELATIONS = {
  same: ["", "the same"],
  changed: ["|", "changed"],
  dependency: ["~", "another dependency"],
  removed: ["−", "removed"],
  added: ["+", "added"],
};

function diffSide(site) {
  const [id, text, control, place] = site ?? [];
  const gutter = site && el("span", { class: "gutter", "data-tip": place }, hex(id));
  return el("div", null, gutter, control && controlCode(control), site && coloured(instructionTokens(text)));
}

function diffRow([relation, before, after]) {
  const [mark, meaning] = RELATIONS[relation];
  return el("div", { class: `pair ${relation}` }, diffSide(before), el("b", { "data-tip": meaning }, mark), diffSide(after));
}

function diffBlock({ rows }) {
  const isNear = (index) =>
    rows.slice(Math.max(0, index - CONTEXT_ROWS), index + CONTEXT_ROWS + 1).some(([relation]) => relation !== "same");
  const runs = [];
  rows.forEach((row, index) => {
    if (runs.at(-1)?.isNear !== isNear(index)) runs.push({ isNear: isNear(index), rows: [] });
    runs.at(-1).rows.push(row);
  });
  const fold = (hidden) => {
    const unfold = ({ currentTarget }) => currentTarget.replaceWith(el("div", null, hidden.map(diffRow)));
    return el("button", { class: "fold", onclick: unfold }, `Show ${counted(hidden.length, "equal instruction")}`);
  };
  const legend = Object.entries(RELATIONS).map(([relation, [mark, meaning]]) => {
    const number = rows.filter((row) => row[0] === relation).length;
    return number > 0 && el("span", { class: relation }, el("b", null, mark), ` ${number} ${meaning}`);
  });
  return [
    el("div", { class: "toolbar" }, el("div", { class: "legend" }, legend)),
    el("div", { class: "diff", tabindex: 0 }, el("div", null, runs.map((run) => (run.isNear ? run.rows.map(diffRow) : fold(run.rows))))),
  ];
}
