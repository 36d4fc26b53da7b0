package migrate

import (
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

func elasticsearch(old *value) (string, *object) {
	out := new(object).set("cloudID", text(old.field("cloudID").text()))
	addresses(old, out)
	if key := old.field("apiKey").text(); key == "" {
		login(old, out)
	} else if out.set("apiKey", str(key)); !login(old, new(object)).empty() {
		old.warn("username and password are left out, since apiKey took their place")
	}
	return "elasticsearch", documents(old, out.set("headers", old.field("headers").each((*value).literal).node()))
}

func opensearch(old *value) (string, *object) {
	return "opensearch", documents(old, login(old, addresses(old, new(object))))
}

func addresses(old *value, out *object) *object {
	return out.set("addresses", column(old.field("hosts").texts()...))
}

func login(old *value, out *object) *object {
	return out.set("username", text(old.field("username").text())).set("password", text(old.field("password").text()))
}

func documents(old *value, out *object) *object {
	if mappingType := old.field("type"); mappingType.text() != "" && mappingType.text() != "_doc" {
		mappingType.warn("left out: documents have no type since Elasticsearch 7")
	}
	out.set("tls", httpTLS(old)).
		set("index", index(old)).
		set("latestOnly", old.field("useEventID").switched()).
		set("template", new(object).set("enabled", comment(plain("false"), "keep the mappings and the privileges that you have")).node())
	return lineFormat(old, out)
}

// dated splits an indexFormat around its date layout, from the first brace to the last that is no variable's.
var dated = regexp.MustCompile(`(?s)^((?:\$\{[^}]*\}|[^{])*)\{((?:\$\{[^}]*\}|[^$])*)\}((?:\$\{[^}]*\}|[^}])*)$`)

func index(old *value) *yaml.Node {
	fixed, format := old.field("index"), old.field("indexFormat")
	if format.text() == "" {
		return text(fixed.literal())
	}
	if fixed.text() != "" {
		fixed.note("ignored as before, since indexFormat is set")
	}
	parts := dated.FindStringSubmatch(format.text())
	if parts == nil || !dated.MatchString(filled(format.text(), "x")) {
		if hasVariable(format.text()) {
			format.warn(`if the variable holds a date in braces, move that into the config as {{ .Timestamp.Format "2006-01-02" }}`)
		}
		return str(format.text())
	}
	return str(parts[1] + "{{ .Timestamp.Format " + strconv.Quote(parts[2]) + " }}" + parts[3])
}

func kafka(old *value) (string, *object) {
	out := new(object).
		set("brokers", column(old.field("brokers").texts()...)).
		set("topic", text(old.field("topic").literal())).
		set("createTopic", new(object).set("enabled", comment(plain("true"), "in place of the broker's auto-creation")).node()).
		set("key", str("{{ .UID }}")).
		set("clientID", text(old.field("clientId").text())).
		set("compression", old.field("compressionCodec").renamed(map[string]string{
			"none": "", "gzip": "gzip", "snappy": "snappy", "lz4": "lz4", "zstd": "zstd",
		}))
	old.field("version") // the sink asks the broker

	sasl := old.field("sasl")
	credentials := login(sasl, new(object).set("mechanism", sasl.field("mechanism").renamed(map[string]string{
		"plain": "", "sha256": "scram-sha-256", "sha512": "scram-sha-512",
	})))
	logsIn := sasl.field("enable").flag(true)
	if logsIn {
		out.set("sasl", credentials.always())
	} else if !credentials.empty() {
		sasl.warn("ignored as before, since enable is not true")
	}
	sasl.done()

	secure := old.field("tls")
	enabled := secure.field("enable").switched()
	if settings := tls(secure, new(object).set("enabled", enabled)); enabled != nil {
		out.set("tls", settings)
	} else if settings != nil {
		secure.warn("ignored as before, since enable is not true")
	}
	if enabled == nil && logsIn {
		out.set("tls", new(object).set("enabled", comment(plain("false"), "as before; sasl alone would turn it on")).node())
	}

	layout := old.layout()
	if avro := old.field("avro"); avro.field("schemaID").text() != "" && layout == nil {
		avro.fail("the kafka sink writes JSON and no Avro, so this receiver is left out")
	}
	return "kafka", out.set("layout", layout)
}
