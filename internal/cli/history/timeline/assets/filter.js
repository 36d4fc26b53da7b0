// Turns what the reader typed into a test for Events.

// A name goes on after a dash, and after a dot that ends no sentence.
const NAME_STARTS = String.raw`(?<![\p{L}\p{N}_-]|[\p{L}\p{N}]\.)`;
const NAME_ENDS = String.raw`(?![\p{L}\p{N}_-]|\.[\p{L}\p{N}])`;

// filterFor passes the Events that contain every word. A text in quotes must not be part of a longer name.
function filterFor(query, warningsOnly) {
  // A phone's keyboard types curly quotes.
  const terms = query.toLowerCase().replace(/[“”„]/g, '"').matchAll(/"([^"]*)"|[^\s"]+/g);
  const tests = [...terms].map(([word, quoted]) => (quoted === undefined ? (text) => text.includes(word) : wholeNameTest(quoted)));
  return (event) => (event.isWarning || !warningsOnly) && tests.every((test) => test(searchText(event)));
}

function wholeNameTest(name) {
  const pattern = new RegExp(NAME_STARTS + name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + NAME_ENDS, "u");
  return (text) => text.includes(name) && pattern.test(text);
}

function searchText(event) {
  if (!event.searchText) {
    const { row } = event;
    const messages = new Set(event.marks.map((mark) => mark.message));
    const fields = [row.cluster, row.namespace, objectName(row), objectName(event), event.type, event.reason, event.node, event.component];
    event.searchText = [...fields, ...messages].join("\n").toLowerCase();
  }
  return event.searchText;
}
