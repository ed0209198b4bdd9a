// A topic model. The left pane lists the topics, followed by the training curve and the removed
// words. The right pane shows the words and documents of the selected topic.
//
// words:            The vocabulary, indexed by word id.
// wordTopics:       For each word, [topic, fraction of the word's weight] for its top three topics.
// sizes:            For each topic, its fraction of the tokens or of the retained variance.
// topWords:         For each topic, [word id, weight] pairs in order of decreasing weight.
// distinctiveWords: For each topic, the words that are most specific to it.
// documents:        For each topic, { index, weight, excerpt }. `excerpt` is null without texts.
// authors:          For each topic, its top authors; or null.
// removedWords:     { count, examples } for each reason to remove words from the vocabulary.
// trace, traceUnit: [step, log-likelihood] pairs, or null for LSA; and the name of a step.

const { words, wordTopics, sizes, topWords, distinctiveWords, documents, authors } = data;
const { removedWords, trace, traceUnit } = data;
const isProbabilistic = trace !== null;
const topicList = createElement("div", {});
const details = createElement("section", { id: "details" });
main.className = "topics";

function createBar(fraction) {
  const bar = createElement("div", { className: "bar" });
  bar.style.width = `${100 * Math.max(fraction, 0)}%`;
  return bar;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createTrainingCurve() {
  if (!trace || trace.length < 2) return [];
  const values = trace.map(([, value]) => value).sort(compareNumbers);
  const minValue = values[0];
  const maxValue = values.at(-1);
  const [lastStep] = trace.at(-1);
  const points = trace.map(([step, value]) => [
    50 + (460 * step) / lastStep,
    130 - (120 * (value - minValue)) / (maxValue - minValue || 1),
  ]);
  const createAxisLabel = (x, y, text) => createSvgElement("text", { x, y, "text-anchor": "end" }, text);
  return [
    createElement("h2", {}, "Training"),
    createNote("Log-likelihood per token. If it is still rising at the end, train for longer."),
    createSvgElement(
      "svg",
      { viewBox: "0 0 520 152", role: "img", "aria-label": "The training curve" },
      createSvgElement("polyline", { points: "50,5 50,133 515,133" }),
      createSvgElement("polyline", { points: points.join(" ") }),
      createAxisLabel(45, 14, maxValue.toFixed(2)),
      createAxisLabel(45, 133, minValue.toFixed(2)),
      createAxisLabel(515, 148, `${traceUnit} ${Math.round(lastStep).toLocaleString("en")}`),
    ),
  ];
}

function createRemovedWordLists() {
  const nouns = { stop: "stop word", symbol: "symbol", common: "common word", rare: "rare word" };
  return Object.entries(removedWords)
    .filter(([, { count }]) => count)
    .map(([reason, { count, examples }]) =>
      createElement(
        "details",
        {},
        createElement("summary", {}, `${formatCount(count, nouns[reason])} removed`),
        ...(count > examples.length ? [createNote(`The ${examples.length} most frequent:`)] : []),
        createChipList(examples),
      ),
    );
}

function createWeightRows(weightedWords) {
  const maxWeight = weightedWords[0]?.[1];
  return weightedWords.map(([wordId, weight]) => {
    const word = words[wordId];
    const onclick = () => {
      searchBox.value = word;
      searchBox.oninput();
    };
    const button = createElement("button", { onclick }, createIsolatedText(word));
    return createElement("div", { title: `${word}: ${weight}` }, button, createBar(weight / maxWeight));
  });
}

function createDocumentEntry({ index, weight, excerpt }) {
  const weightText = isProbabilistic ? `${formatPercent(weight)} this topic` : `weight ${weight.toFixed(2)}`;
  const caption = createNote(`Document ${index} · ${weightText}`);
  if (excerpt === null) return caption;
  return createElement("blockquote", {}, caption, createElement("p", { dir: "auto" }, excerpt));
}

function selectTopic(topic) {
  for (const row of topicList.children) row.classList.toggle("selected", row.topic === topic);
  const hasExcerpts = documents[topic].some(({ excerpt }) => excerpt !== null);
  const sizeUnit = isProbabilistic ? "tokens" : "retained variance";
  details.replaceChildren(
    createElement("h2", {}, `Topic ${topic} · ${formatPercent(sizes[topic])} of the ${sizeUnit}`),
    createElement("div", { className: "weights" }, ...createWeightRows(topWords[topic])),
    createElement("h2", {}, "Most distinctive"),
    createChipList(distinctiveWords[topic]),
    ...(authors ? [createElement("h2", {}, "Authors"), createChipList(authors[topic])] : []),
    createElement("h2", {}, "Typical documents"),
    ...documents[topic].map(createDocumentEntry),
    createNote(hasExcerpts ? "" : "To show excerpts, pass the texts: fastnlp report MODEL FILES"),
  );
  details.scrollTop = 0;
}

// Returns the ids of the words that equal `term` ignoring case, or else of up to five words that
// start with it.
function findWordIds(term) {
  const prefixIds = [...words.keys()].filter((wordId) => words[wordId].toLowerCase().startsWith(term));
  const exactIds = prefixIds.filter((wordId) => words[wordId].toLowerCase() === term);
  return exactIds.length ? exactIds : prefixIds.slice(0, 5);
}

// Returns a heading, and a Map from each topic that has words of `query` to its mean fraction of them.
function searchTopics(query) {
  const wordIds = query.toLowerCase().split(/\s+/).flatMap(findWordIds);
  const fractions = new Map();
  for (const [topic, fraction] of wordIds.flatMap((wordId) => wordTopics[wordId])) {
    if (fraction >= 0.01) fractions.set(topic, (fractions.get(topic) ?? 0) + fraction / wordIds.length);
  }
  const heading = wordIds.length
    ? `Where these words are used most: ${wordIds.map((wordId) => words[wordId]).join(", ")}`
    : `The model has no word like “${query}”.`;
  return { heading, fractions };
}

function createTopicRow({ topic, fraction }, maxFraction) {
  const previewWords = topWords[topic].slice(0, 10).map(([wordId]) => createIsolatedText(words[wordId]));
  return createElement(
    "button",
    { className: "topic", topic, onclick: () => selectTopic(topic) },
    createElement("span", { className: "muted" }, `${topic}`),
    createElement("div", {}, createBar(fraction / maxFraction)),
    createElement("span", { className: "muted" }, formatPercent(fraction)),
    createElement("span", {}, ...previewWords),
  );
}

main.append(createElement("section", {}, topicList, ...createTrainingCurve(), ...createRemovedWordLists()), details);
registerSearch("Find a word's topics", (query) => {
  const { heading, fractions } = query
    ? searchTopics(query)
    : { heading: "Topics by size", fractions: new Map(sizes.entries()) };
  const ranking = [...fractions]
    .map(([topic, fraction]) => ({ topic, fraction }))
    .sort((a, b) => b.fraction - a.fraction);
  const rows = ranking.map((entry) => createTopicRow(entry, ranking[0].fraction));
  topicList.replaceChildren(createNote(heading), ...rows);
  if (ranking.length) selectTopic(ranking[0].topic);
  else details.replaceChildren();
});
