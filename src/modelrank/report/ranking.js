"use strict";
// A segment's sentences and tables. Users' text reaches the page as text nodes alone.
const LONG_WORD = /(\S{25,})/;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// A long name may go on in the next line after a separator.
function breakable(text) {
  const parted = word => word.split(/(?<=[_/+=,:.])/).flatMap(part => [part, make("wbr")]);
  return text.split(LONG_WORD).flatMap((part, place) => (place % 2 ? parted(part) : part));
}

// Every second part is a name.
function sentence(parts, className) {
  const nodes = parts.map((part, place) => (place % 2 ? make("span", "name", ...breakable(`“${part}”`)) : part));
  return make("p", className, ...nodes);
}

const sentences = (list, className) => list.map(parts => sentence(parts, className));

// The first `most` candidates and the choice, each beside its cells of these columns.
function candidateTable(segment, packed, most) {
  const columns = [
    { title: "model", kind: "", cells: segment.models },
    ...packed.map(([title, isNumber, cells]) => ({ title, kind: isNumber ? "number" : "", cells: cells.split("\t") })),
  ];
  const isChosen = row => segment.models[row] === segment.chosen;
  const line = row => {
    const cells = columns.map(column => make("td", column.kind, ...breakable(column.cells[row])));
    return make("tr", isChosen(row) ? "chosen" : "", ...cells);
  };
  const rows = [...segment.models.keys()].filter(row => row < most || isChosen(row));
  const head = make("tr", "", ...columns.map(column => make("th", column.kind, ...breakable(column.title))));
  return make("div", "scroll", make("table", "", make("thead", "", head), make("tbody", "", ...rows.map(line))));
}

// What the choice rests on.
function ranking(segment, most = Infinity) {
  const table = candidateTable(segment, segment.ranking, most);
  const nodes = [...sentences(segment.says), ...sentences([...segment.worse, ...segment.doubts, ...segment.misses], "concern serious")];
  nodes.push(...sentences(segment.calibration), table, ...sentences(segment.notes, "note"));
  const nLeftOut = segment.count - table.querySelector("tbody").rows.length;
  if (nLeftOut) {
    const count = nLeftOut.toLocaleString("en");
    nodes.push(make("p", "note", `Left out: ${count} lower candidates. The view selection_history has all.`));
  }
  return nodes;
}

// What stands apart from the ranking.
function appendices(segment, most = Infinity) {
  const nodes = [];
  if (segment.final.length) {
    const table = candidateTable(segment, segment.final, most);
    nodes.push(make("div", "final", make("h3", "", "Final test"), ...sentences(segment.finalTest), table));
  }
  if (segment.own.length) {
    nodes.push(make("div", "own", make("h3", "", "From the models table"), candidateTable(segment, segment.own, most)));
  }
  return nodes;
}
