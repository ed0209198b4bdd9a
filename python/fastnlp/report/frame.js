// The definitions that every page shares. A page's own script is appended to this one.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const searchBox = document.getElementById("search");

// A string in `children` becomes a text node, so data is never parsed as markup.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Creates a paragraph of secondary text.
function createNote(text) {
  return createElement("p", { className: "muted" }, text);
}

// Isolates `text` from the direction of its surroundings, because it may be right-to-left.
function createIsolatedText(text) {
  return createElement("bdi", {}, text);
}

function createChipList(texts) {
  return createElement("div", { className: "chips" }, ...texts.map(createIsolatedText));
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function compareNumbers(a, b) {
  return a - b;
}

function includesIgnoringCase(text, query) {
  return text.toLowerCase().includes(query.toLowerCase());
}

// Calls `callback` with the query now and on each change. The query is stored in the URL fragment,
// so that a search can be shared as a link.
function registerSearch(placeholder, callback) {
  searchBox.placeholder = placeholder;
  searchBox.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
  searchBox.oninput = () => {
    location.replace(`#${new URLSearchParams({ q: searchBox.value })}`);
    callback(searchBox.value.trim());
  };
  callback(searchBox.value.trim());
}
