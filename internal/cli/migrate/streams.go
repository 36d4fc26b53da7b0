package migrate

import (
	"cmp"
	"slices"
	"strings"
)

func stdout(old *value) (string, *object) { return "stdout", lineFormat(old, new(object)) }

func lineFormat(old *value, out *object) *object {
	return out.set("deDot", old.field("deDot").switched()).set("layout", old.layout())
}

func isStdout(path string) bool {
	return slices.Contains([]string{"/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"}, path)
}

func file(old *value) (string, *object) {
	path := old.field("path").text()
	size, age, backups := old.field("maxsize").number(), old.field("maxage").number(), old.field("maxbackups").number()
	if isStdout(path) {
		return stdout(old)
	}
	out := new(object).set("path", text(path))
	if size != "" && size != "100" {
		out.set("maxSize", str(size+"Mi"))
	}
	if age != "" {
		out.set("maxAge", str(age+"d"))
	}
	switch {
	case strings.HasPrefix(path, "/dev/"), backups == "10":
	case backups == "":
		out.set("maxBackups", comment(plain("0"), "keep all, as before"))
	default:
		out.set("maxBackups", plain(backups))
	}
	return "file", lineFormat(old, out)
}

func pipe(old *value) (string, *object) {
	path := old.field("path").text()
	if isStdout(path) {
		return stdout(old)
	}
	return "file", lineFormat(old, new(object).set("path", text(path)).set("maxSize", comment(plain("0"), "never rotate")))
}

func syslog(old *value) (string, *object) {
	out := new(object).set("address", text(old.field("address").text()))
	switch network := old.field("network"); strings.TrimRight(network.text(), "46") {
	case "tcp":
	case "udp":
		out.set("network", str("udp"))
	default:
		if out.set("network", text(network.text())); !hasVariable(network.text()) {
			network.fail("the syslog sink has no local socket, so this receiver is left out; give a tcp or udp address")
		}
	}
	if !strings.HasPrefix(old.field("network").text(), "udp") {
		out.set("framing", str("newline"))
	}
	old.warn("the header of each message is now RFC 5424's, with the Event's time and a severity of info or warning; check the receiver's parser")
	old.m.shows = wholeRecords
	return "syslog", out.
		set("tag", str(cmp.Or(old.field("tag").text(), "kubernetes-event-exporter"))).
		set("maxBytes", comment(plain("65000"), "long records were not cut before"))
}
