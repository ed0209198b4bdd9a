// A pipeline run. The left pane shows a histogram of each step's scores. The right pane shows the
// records whose scores are nearest to each threshold.
//
// Each of `data.steps` has these fields:
// name, rejected: The name of the step, and the number of records that it rejected.
// histogram:      null, or { edges, counts: [passed counts, rejected counts], is_log }.
// cuts:           { threshold, samples: [[score, is rejected, text], ...] } for each threshold.

const BINS_PER_TICK = 10;
const histogramPane = createElement("section", {});
const samplePane = createElement("section", {});
main.className = "filter";
main.append(histogramPane, samplePane);

function formatScore(score) {
  return score.toLocaleString("en", { maximumSignificantDigits: 4 });
}

function createHistogram({ edges, counts: [passedCounts, rejectedCounts], is_log: isLogarithmic }) {
  const maxCount = Math.max(...passedCounts.map((count, bin) => count + rejectedCounts[bin]));
  const createSegment = (className, count) => {
    const segment = createElement("div", { className });
    segment.style.height = `${(100 * count) / maxCount}%`;
    return segment;
  };
  const bars = passedCounts.map((passedCount, bin) => {
    const range = `${formatScore(edges[bin])} to ${formatScore(edges[bin + 1])}`;
    return createElement(
      "div",
      { title: `${range}: ${passedCount} passed, ${rejectedCounts[bin]} rejected` },
      createSegment("passed", passedCount),
      createSegment("rejected", rejectedCounts[bin]),
    );
  });
  const ticks = edges
    .filter((_, index) => index % BINS_PER_TICK === 0)
    .map((edge) => createElement("span", {}, formatScore(edge)));
  return [
    createElement("div", { className: "histogram" }, ...bars),
    createElement("div", { className: "ticks muted" }, ...ticks),
    createNote(isLogarithmic ? "The scale is logarithmic." : ""),
  ];
}

function createSample([score, isRejected, text]) {
  return createElement(
    "blockquote",
    { className: isRejected ? "rejected-sample" : "" },
    createNote(`${formatScore(score)} · ${isRejected ? "rejected" : "passed"}`),
    createIsolatedText(text),
  );
}

for (const step of data.steps) {
  histogramPane.append(
    createElement("h2", {}, step.name),
    createNote(`${formatCount(step.rejected, "record")} rejected, shown in orange`),
    ...(step.histogram ? createHistogram(step.histogram) : []),
  );
}

registerSearch("Filter samples", (query) => {
  const elements = data.steps.flatMap((step) =>
    step.cuts.flatMap(({ threshold, samples }) => [
      createElement("h2", {}, `${step.name} near ${formatScore(threshold)}`),
      ...samples.filter(([, , text]) => includesIgnoringCase(text, query)).map(createSample),
    ]),
  );
  samplePane.replaceChildren(...(elements.length ? elements : [createNote("No step has a threshold.")]));
});
