// Brown clusters. The left pane shows the cluster tree. The right pane shows the search results and
// the words of the selected node.
//
// paths:         The bit string of each leaf, sorted, so that a node covers a range of leaves.
// words, counts: Indexed by word id. Ids are in order of decreasing count.
// wordLeaves:    The index in `paths` of each word's leaf.

const { paths, words, counts, wordLeaves } = data;
const WORDS_PER_TREE_ROW = 12;
const INITIAL_DETAIL_WORDS = 300;
const INITIAL_SEARCH_RESULTS = 20;
const INITIAL_TREE_DEPTH = 4;
const leafWordIds = paths.map(() => []);
wordLeaves.forEach((leaf, wordId) => leafWordIds[leaf].push(wordId));

const results = createElement("div", { id: "results" });
const details = createElement("div", { id: "details" });
let selectedRow = null;

function isLeaf(node) {
  return node.end - node.start === 1;
}

// Creates the collapsed node of the leaves from `start` to `end`. Its children are created lazily.
function createNode(start, end) {
  let depth = 0;
  while (depth < paths[start].length && paths[start][depth] === paths[end - 1][depth]) depth++;
  const wordIdLists = leafWordIds.slice(start, end);
  const topWordIds = wordIdLists
    .flatMap((wordIds) => wordIds.slice(0, WORDS_PER_TREE_ROW))
    .sort(compareNumbers)
    .slice(0, WORDS_PER_TREE_ROW);
  const wordCount = sum(wordIdLists.map((wordIds) => wordIds.length));
  const node = { start, end, bits: paths[start].slice(0, depth), children: [] };
  node.toggle = createElement("button", { className: "toggle", disabled: isLeaf(node) }, "·");
  node.toggle.onclick = () => setExpanded(node, node.childContainer.hidden);
  const label = createElement(
    "button",
    { className: "label", onclick: () => selectNode(node) },
    createElement("code", {}, node.bits || "all"),
    ...topWordIds.map((wordId) => createIsolatedText(words[wordId])),
  );
  const size = createElement("span", { className: "muted" }, formatCount(wordCount, "word"));
  node.row = createElement("div", { className: "row" }, node.toggle, label, size);
  node.childContainer = createElement("div", { className: "children" });
  node.element = createElement("div", {}, node.row, node.childContainer);
  setExpanded(node, false);
  return node;
}

function setExpanded(node, isExpanded) {
  if (isLeaf(node)) return;
  if (isExpanded && !node.children.length) {
    const getNextBit = (leaf) => paths[leaf][node.bits.length];
    for (let start = node.start, end = start + 1; end <= node.end; end++) {
      if (end < node.end && getNextBit(end) === getNextBit(start)) continue;
      node.children.push(createNode(start, end));
      start = end;
    }
    node.childContainer.append(...node.children.map((child) => child.element));
  }
  node.childContainer.hidden = !isExpanded;
  node.toggle.textContent = isExpanded ? "▾" : "▸";
  node.toggle.ariaLabel = isExpanded ? "Collapse" : "Expand";
}

function createWordButton(wordId, isSelected) {
  return createElement(
    "button",
    { className: isSelected ? "selected" : "", onclick: () => selectWord(wordId) },
    createIsolatedText(words[wordId]),
    createElement("span", { className: "muted" }, counts[wordId].toLocaleString("en")),
  );
}

// Shows the first `limit` of `wordIds`, the selected word, and a button that raises the limit.
function createWordList(wordIds, selectedWordId, limit) {
  const visibleIds = wordIds.slice(0, limit);
  if (wordIds.indexOf(selectedWordId) >= limit) visibleIds.unshift(selectedWordId);
  const list = createElement("div", { className: "chips" });
  for (const wordId of visibleIds) list.append(createWordButton(wordId, wordId === selectedWordId));
  if (wordIds.length > limit) {
    const onclick = () => list.replaceWith(createWordList(wordIds, selectedWordId, 4 * limit));
    const hiddenCount = (wordIds.length - limit).toLocaleString("en");
    list.append(createElement("button", { onclick }, `${hiddenCount} more…`));
  }
  return list;
}

function selectNode(node, selectedWordId) {
  selectedRow?.classList.remove("selected");
  selectedRow = node.row;
  selectedRow.classList.add("selected");
  setExpanded(node, true);
  const wordIds = leafWordIds.slice(node.start, node.end).flat().sort(compareNumbers);
  const sizes = [
    formatCount(node.end - node.start, "cluster"),
    formatCount(wordIds.length, "word"),
    formatCount(sum(wordIds.map((wordId) => counts[wordId])), "token"),
  ];
  details.replaceChildren(
    createElement("h2", {}, node.bits ? `Words under ${node.bits}` : "All words"),
    createNote(sizes.join(" · ")),
    createWordList(wordIds, selectedWordId, INITIAL_DETAIL_WORDS),
  );
}

// Expands the path to the leaf of `wordId`, selects the leaf, and scrolls to it.
function selectWord(wordId) {
  let node = root;
  while (!isLeaf(node)) {
    setExpanded(node, true);
    node = node.children.find((child) => wordLeaves[wordId] < child.end);
  }
  selectNode(node, wordId);
  node.row.scrollIntoView({ block: "center" });
}

const root = createNode(0, paths.length);
for (let level = [root], depth = 0; depth < INITIAL_TREE_DEPTH; depth++) {
  level.forEach((node) => setExpanded(node, true));
  level = level.flatMap((node) => node.children);
}
main.append(createElement("section", {}, root.element), createElement("section", {}, results, details));
selectNode(root);

const lowercaseWords = words.map((word) => word.toLowerCase());
registerSearch("Find a word", (query) => {
  if (!query) return results.replaceChildren();
  const lowercaseQuery = query.toLowerCase();
  const matchIds = [...words.keys()].filter((id) => lowercaseWords[id].includes(lowercaseQuery));
  const exactId = [words.indexOf(query), lowercaseWords.indexOf(lowercaseQuery)].find((id) => id >= 0);
  results.replaceChildren(
    createElement("h2", {}, `${formatCount(matchIds.length, "word")} with “${query}”`),
    createWordList(matchIds, exactId, INITIAL_SEARCH_RESULTS),
  );
  if (exactId !== undefined) selectWord(exactId);
});
