// A short tag for each cluster, because names such as ARNs are long and differ only in a few letters.

const LONGEST_TAG = 14;

const clusterNames = [...new Set(allRows.map((row) => row.cluster))];
const hasSeveralClusters = clusterNames.length > 1;
const clusterTags = tagsFor(clusterNames);

// A long name loses the words that all long names start with. A number keeps it apart from the others, whatever is left.
function tagsFor(names) {
  const long = names.filter((name) => name.length > LONGEST_TAG);
  let shared = long.length > 1 ? long[0].length : 0;
  for (const name of long) {
    while (shared > 0 && !(name.startsWith(long[0].slice(0, shared)) && /[-_:/.@]/.test(name[shared - 1]))) shared--;
  }
  const tags = new Map(names.map((name) => [name, name || "(no name)"]));
  long.forEach((name, i) => tags.set(name, `${i + 1}: ${shorten(name.slice(shared), LONGEST_TAG - 3)}`));
  return tags;
}

// clusterElements returns a cluster's tag, or nothing if the page has only one cluster.
function clusterElements(cluster) {
  if (!hasSeveralClusters) return [];
  const tag = element("bdi", "cluster", clusterTags.get(cluster));
  tag.title = shorten(cluster);
  return [tag];
}
