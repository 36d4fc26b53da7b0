package migrate

import (
	"cmp"
	"slices"
	"strings"
)

func stdout(old *oldValue) (string, *yamlMap) { return "stdout", lineFormat(old, new(yamlMap)) }

func lineFormat(old *oldValue, out *yamlMap) *yamlMap {
	return out.set("deDot", old.field("deDot").optionalBool()).set("layout", old.layout())
}

func isStdout(path string) bool {
	return slices.Contains([]string{"/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"}, path)
}

func file(old *oldValue) (string, *yamlMap) {
	path := old.field("path").text()
	size := old.field("maxsize").number()
	age := old.field("maxage").number()
	backups := old.field("maxbackups").number()
	if isStdout(path) {
		return stdout(old)
	}
	out := new(yamlMap).set("path", optionalString(path))
	if size != "" && size != "100" {
		out.set("maxSize", stringNode(size+"Mi"))
	}
	if age != "" {
		out.set("maxAge", stringNode(age+"d"))
	}
	switch {
	case strings.HasPrefix(path, "/dev/"), backups == "10": // a device is not rotated, and 10 is our default
	case backups == "":
		out.set("maxBackups", withComment(rawScalar("0"), "keep all, as before"))
	default:
		out.set("maxBackups", rawScalar(backups))
	}
	return "file", lineFormat(old, out)
}

func pipe(old *oldValue) (string, *yamlMap) {
	path := old.field("path").text()
	if isStdout(path) {
		return stdout(old)
	}
	return "file", lineFormat(old, new(yamlMap).set("path", optionalString(path)).set("maxSize", withComment(rawScalar("0"), "never rotate")))
}

func syslog(old *oldValue) (string, *yamlMap) {
	out := new(yamlMap).set("address", old.field("address").unchanged())
	switch network := old.field("network"); strings.TrimRight(network.text(), "46") {
	case "tcp": // our default
	case "udp":
		out.set("network", stringNode("udp"))
	default:
		out.set("network", network.unchanged())
		if !hasVariable(network.text()) {
			network.fail("the syslog sink has no local socket, so this receiver is left out; give a tcp or udp address")
		}
	}
	if !strings.HasPrefix(old.field("network").text(), "udp") {
		out.set("framing", stringNode("newline"))
	}
	old.warn("the header of each message is now RFC 5424's, with the Event's time and a severity of info or warning; check the receiver's parser")
	old.m.exposure = wholeRecords
	return "syslog", out.
		set("tag", stringNode(cmp.Or(old.field("tag").text(), "kubernetes-event-exporter"))).
		set("maxBytes", withComment(rawScalar("65000"), "long records were not cut before"))
}
