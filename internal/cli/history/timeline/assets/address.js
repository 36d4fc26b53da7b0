// Keeps the view in the address, so that a reload, Back and a copied link show the same.

// Each view that the reader rests on is one step for Back. A browser also refuses to change the address at every turn of the wheel.
const REST_MILLISECONDS = 250;

let addressTimer;

function addressOfView() {
  const fields = new URLSearchParams();
  if (isZoomed()) {
    fields.set("from", new Date(view.from).toISOString());
    fields.set("to", new Date(view.to).toISOString());
  }
  if (view.query) fields.set("filter", view.query);
  if (view.warningsOnly) fields.set("warnings", "only");
  if (view.localTime) fields.set("zone", "local");
  if (view.chosen !== firstWarning) fields.set("event", view.chosen?.id ?? "none");
  return `#${fields}`.replaceAll("%3A", ":");
}

// shownAddress is that of the view when it was last read or written.
let shownAddress;

function keepViewInAddress() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    if (addressOfView() === shownAddress) return;
    shownAddress = addressOfView();
    history.pushState(null, "", shownAddress);
  }, REST_MILLISECONDS);
}

// Anyone can write a link, so what makes no sense in it counts as not set.
function showViewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [from, to] = ["from", "to"].map((name) => Date.parse(fields.get(name)));
  const id = fields.get("event");
  const linked = allEvents.find((event) => event.id === id);

  setZone(fields.get("zone") === "local");
  choose(id === null ? firstWarning : (linked ?? null));
  setFilter((fields.get("filter") ?? "").slice(0, byId("filter").maxLength), fields.get("warnings") === "only");
  if (from < to) setRange(from, to);
  else setRange(wholeRange.from, wholeRange.to);
  shownAddress = addressOfView();
  byId("lost-link").hidden = id === null || id === "none" || linked !== undefined;

  render();
  if (linked) scrollChartTo(linked);
}
