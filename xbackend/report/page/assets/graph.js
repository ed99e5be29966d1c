// The dependency graph: time runs to the right, and each chain keeps a lane of its own.

const NODE = { width: 54, height: 20, column: 72, lane: 30, margin: 16 };

function graphNodes(listing) {
  const { graph } = listing;
  const nodes = summed(graph.steps).map((position) => ({ position, users: [] }));
  const seen = new Map();
  nodes.forEach((node, index) => {
    // A packed instruction has a node on each of its chains.
    const part = seen.get(node.position) ?? 0;
    seen.set(node.position, part + 1);
    const chains = listing.chains[node.position];
    node.chain = chains ? chains[part % chains.length] : null;
    node.inputs = graph.inputs[index].map((distance) => nodes[index - distance]);
    node.carried = graph.carried[index].map((distance) => nodes[index - distance]);
    node.inputs.forEach((input) => input.users.push(node));
  });
  const path = summed(graph.critical).map((index) => nodes[index]);
  path.forEach((node, index) => Object.assign(node, { critical: true, follows: path[index - 1] }));
  return nodes;
}

function layOut(nodes) {
  for (const node of nodes) node.level = Math.max(-1, ...node.inputs.map((input) => input.level)) + 1;
  const isSpine = (node) => node.critical || node.chain !== null;
  const others = nodes.filter((node) => !isSpine(node)).reverse();
  // Set-up stands just before what needs it.
  for (const node of others) if (node.users.length) node.level = Math.min(...node.users.map((user) => user.level)) - 1;

  const taken = new Set();
  function place(node, wanted) {
    for (let distance = 0; node.lane === undefined; distance++) {
      const lanes = [wanted + distance, wanted - distance];
      node.lane = lanes.find((lane) => lane >= 0 && !taken.has(`${node.level},${lane}`));
    }
    taken.add(`${node.level},${node.lane}`);
  }
  const chained = nodes.filter((node) => node.chain !== null);
  const feeders = others.filter((node) => node.users.some((user) => user.chain !== null));
  const stride = feeders.length * 4 > chained.length ? 2 : 1;
  for (const node of chained) place(node, node.chain * stride);
  const lanesOf = (some) => some.map((node) => node.lane).filter((lane) => lane !== undefined);
  const below = Math.max(-1, ...lanesOf(chained)) + stride;
  const path = nodes.filter((node) => node.critical);
  for (const node of path) place(node, node.follows?.lane ?? lanesOf(path)[0] ?? below);
  for (const node of others) place(node, lanesOf(node.users)[0] ?? lanesOf(node.inputs)[0] ?? below);
  for (const node of nodes) {
    node.x = NODE.margin + node.level * NODE.column;
    node.y = NODE.margin + node.lane * NODE.lane;
  }
}

function edgePath(from, to) {
  const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
  const bend = NODE.column - NODE.width;
  // A long edge runs between the lanes, not through their nodes.
  if (x2 - x1 <= bend) return `M${x1} ${y1}C${x2 - 4} ${y1} ${x1 + 4} ${y2} ${x2} ${y2}`;
  const gap = y1 + (y2 < y1 ? -0.5 : 0.5) * NODE.lane;
  return `M${x1} ${y1}Q${x1 + 6} ${gap} ${x1 + 14} ${gap}H${x2 - bend}C${x2 - 4} ${gap} ${x2 - bend + 4} ${y2} ${x2} ${y2}`;
}

function carriedPath(from, to) {
  const middle = NODE.height / 2;
  return `M${from.x + NODE.width} ${from.y + middle}h6V${to.y - 5}H${to.x - 8}V${to.y + middle}h8`;
}

/** `lines` are the listing's, by position; each gets its `nodes`. */
function dependencyGraph(listing, lines) {
  const { graph } = listing;
  const nodes = graphNodes(listing);
  layOut(nodes);
  const paths = { edge: "", carried: "", "edge critical": "" };
  const boxes = nodes.map((node) => {
    for (const input of node.inputs) paths[input === node.follows ? "edge critical" : "edge"] += edgePath(input, node);
    for (const input of node.carried) paths.carried += carriedPath(input, node);
    const [line, text] = [lines[node.position], listing.texts[node.position]];
    const [mark, meaning] = roleOf(listing, node.position) ?? [];
    const kind = node.chain === null ? listing.roles[node.position] : chainClass([node.chain]);
    const tip = [`${hex(line.id)}  ${text}`, meaning, node.critical && "on the critical path", line.place];
    const label = `${node.chain === null ? (mark ?? "") : chainName(node.chain)} ${MNEMONIC.exec(text)[2]}`;
    const box = svg(
      "g",
      { class: classes("node", kind, node.critical && "critical"), transform: `translate(${node.x} ${node.y})`, "data-tip": tip.filter(Boolean).join("\n") },
      svg("rect", { width: NODE.width, height: NODE.height, rx: 4 }),
      svg("text", { x: NODE.width / 2, y: 13.5 }, label.trim().slice(0, 8)),
    );
    (line.nodes ??= []).push(box);
    return Object.assign(box, { line });
  });
  const width = Math.max(...nodes.map((node) => node.x)) + NODE.width + NODE.margin;
  const height = Math.max(...nodes.map((node) => node.y)) + NODE.height + NODE.margin;
  const about = `Critical path: ${graph.criticalLength} dependent of ${counted(graph.size, "operation")}`;
  const edges = Object.entries(paths).map(([kind, d]) => svg("path", { class: kind, d }));
  const drawing = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": about }, edges, boxes);
  const frame = el("div", { class: "graph", tabindex: 0 }, drawing);
  const note = [
    `${about}, drawn heavy.`,
    graph.isLoop && "Dashed edges carry a value to the next trip.",
    graph.size > nodes.length && `Only the first ${nodes.length} are drawn.`,
  ];
  const title = graph.isLoop ? "Dependencies in the main loop" : "Dependencies";
  const zoom = chooser("Zoom", ["Detail", "Whole"], 0, (index) => frame.classList.toggle("whole", index === 1));
  return el("section", null, el("div", { class: "toolbar" }, el("h2", null, title), el("span", { class: "note" }, classes(...note)), zoom), frame);
}
