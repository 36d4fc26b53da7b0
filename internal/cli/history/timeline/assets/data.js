// Unpacks what data.go wrote.

const data = JSON.parse(byId("data").textContent);
const textAt = (index) => data.texts[index];
const timeAt = (offset) => data.origin + offset;
const onAxis = (time) => clamp(time, timeAt(0), timeAt(data.length));

function readRow(packed) {
  const [cluster, namespace, kind, name] = packed.workload.map(textAt);
  const row = { cluster, namespace, kind, name };
  row.events = packed.events.map((fields) => readEvent(fields, row));
  row.warnings = row.events.reduce((sum, event) => sum + (event.isWarning ? event.count : 0), 0);
  return row;
}

function readEvent(fields, row) {
  const [type, reason, kind, name, fieldPath, node, component] = fields.slice(1, 8).map(textAt);
  const [guessed, count, version] = fields.slice(8, 11);
  const [first, last, start] = fields.slice(11, 14).map(timeAt);
  const marks = [];
  for (let i = 14; i < fields.length; i += 3) {
    marks.push({ time: timeAt(fields[i]), count: fields[i + 1], message: textAt(fields[i + 2]) });
  }
  // The first occurrence is known even if its version is not in the history.
  if (start === onAxis(start) && start < marks[0].time) {
    marks.unshift({ ...marks[0], time: start, count: 1 });
  }
  const { time: end, message } = marks.at(-1);
  return {
    row, type, reason, kind, name, fieldPath, node, component, count, version, first, last, start, end, message, marks,
    id: fields[0].toString(36),
    isWarning: type === "Warning",
    workloadIsGuessed: guessed === 1,
    searchText: "",
  };
}

function readGap(packed) {
  const [cluster, namespace, cause] = [packed.cluster, packed.namespace, packed.cause].map(textAt);
  return { from: timeAt(packed.from), to: timeAt(packed.to), cluster, namespace, cause };
}

const allRows = data.rows.map(readRow);
const allEvents = allRows.flatMap((row) => row.events).sort((a, b) => a.start - b.start || a.version - b.version);
const gaps = data.gaps.map(readGap);

const objectName = (object) => [object.kind, object.name].filter(Boolean).join("/");

function gapConcerns(gap, row) {
  const isInCluster = gap.cluster === "" || row.cluster === "" || gap.cluster === row.cluster;
  // The Events about an object without a namespace, such as a node, are written to these two.
  const namespaces = row.namespace === "" ? ["default", "kube-system"] : [row.namespace];
  return isInCluster && (gap.namespace === "" || namespaces.includes(gap.namespace));
}
