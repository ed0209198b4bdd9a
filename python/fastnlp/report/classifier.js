// A classifier. The left pane shows the confusion matrix. The right pane shows the scores and the
// top features of each label.
//
// labels:    The names of the labels. The other fields are indexed like this one.
// confusion: The number of texts with each true label (row) and predicted label (column).
// scores:    { precision, recall, f1, textCount } for each label.
// features:  The top features of each label. The lists are empty unless the model is linear.

const { labels, confusion, scores, features } = data;
// With more labels than this, the matrix shows those with the most errors.
const MAX_MATRIX_LABELS = 60;
const matrixPane = createElement("section", {});
const labelPane = createElement("section", {});
main.append(matrixPane, labelPane);

const errorCounts = confusion.map((row, labelId) => sum(row) - row[labelId]);

function createCell(trueId, predictedId) {
  const count = confusion[trueId][predictedId];
  const title = `${formatCount(count, "text")} of ${labels[trueId]} predicted as ${labels[predictedId]}`;
  const cell = createElement("td", { title }, count ? count.toLocaleString("en") : "");
  const opacity = 0.7 * Math.sqrt(count / Math.max(sum(confusion[trueId]), 1));
  cell.style.background = `rgb(${trueId === predictedId ? "60 130 240" : "235 90 50"} / ${opacity})`;
  return cell;
}

function createHeaderCell(labelId, scope) {
  return createElement("th", { scope, title: labels[labelId] }, createIsolatedText(labels[labelId]));
}

function renderMatrix(labelIds) {
  const visibleIds = [...labelIds]
    .sort((a, b) => errorCounts[b] - errorCounts[a])
    .slice(0, MAX_MATRIX_LABELS)
    .sort(compareNumbers);
  const columnHeaders = visibleIds.map((labelId) => createHeaderCell(labelId, "col"));
  const headerRow = createElement("tr", {}, createElement("td", {}), ...columnHeaders);
  const rows = visibleIds.map((trueId) => {
    const cells = visibleIds.map((predictedId) => createCell(trueId, predictedId));
    return createElement("tr", {}, createHeaderCell(trueId, "row"), ...cells);
  });
  const truncationNote =
    visibleIds.length < labelIds.length ? ` These are the ${MAX_MATRIX_LABELS} with the most errors.` : "";
  matrixPane.replaceChildren(
    createElement("h2", {}, "Confusion matrix"),
    createNote(`Rows are true labels, and columns are predicted labels.${truncationNote}`),
    createElement("table", { className: "matrix" }, headerRow, ...rows),
  );
}

function createLabelDetails(labelId) {
  const { precision, recall, f1, textCount } = scores[labelId];
  const metrics = [
    formatCount(textCount, "text"),
    `precision ${formatPercent(precision)}`,
    `recall ${formatPercent(recall)}`,
    `F1 ${formatPercent(f1)}`,
  ];
  const row = confusion[labelId];
  const topErrors = [...labels.keys()]
    .filter((predictedId) => predictedId !== labelId && row[predictedId])
    .sort((a, b) => row[b] - row[a])
    .slice(0, 3)
    .map((predictedId) => `${labels[predictedId]} (${row[predictedId]})`)
    .join(", ");
  return [
    createElement("h2", {}, labels[labelId]),
    createNote(metrics.join(" · ")),
    createNote(topErrors && `Misclassified as ${topErrors}`),
    createChipList(features[labelId]),
  ];
}

registerSearch("Filter labels", (query) => {
  const labelIds = [...labels.keys()].filter((labelId) => includesIgnoringCase(labels[labelId], query));
  renderMatrix(labelIds);
  labelIds.sort((a, b) => scores[a].f1 - scores[b].f1);
  labelPane.replaceChildren(...labelIds.flatMap(createLabelDetails));
});
