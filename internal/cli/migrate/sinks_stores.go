package migrate

import (
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

func elasticsearch(old *oldValue) (string, *yamlMap) {
	out := new(yamlMap).set("cloudID", old.field("cloudID").unchanged())
	setAddresses(old, out)
	apiKey := old.field("apiKey").unchanged()
	out.set("apiKey", apiKey)
	if apiKey == nil {
		setLogin(old, out)
	} else if unused := setLogin(old, new(yamlMap)); !unused.empty() {
		old.warn("username and password are left out, since apiKey took their place")
	}
	return "elasticsearch", searchSettings(old, out.set("headers", old.field("headers").convertMap((*oldValue).literal).node()))
}

func opensearch(old *oldValue) (string, *yamlMap) {
	return "opensearch", searchSettings(old, setLogin(old, setAddresses(old, new(yamlMap))))
}

func setAddresses(old *oldValue, out *yamlMap) *yamlMap {
	return out.set("addresses", blockList(old.field("hosts").texts()...))
}

func setLogin(old *oldValue, out *yamlMap) *yamlMap {
	return out.set("username", old.field("username").unchanged()).set("password", old.field("password").unchanged())
}

// searchSettings converts the settings that elasticsearch and opensearch share.
func searchSettings(old *oldValue, out *yamlMap) *yamlMap {
	if mappingType := old.field("type"); mappingType.text() != "" && mappingType.text() != "_doc" {
		mappingType.warn("left out: documents have no type since Elasticsearch 7")
	}
	out.set("tls", httpTLS(old)).
		set("index", index(old)).
		set("latestOnly", old.field("useEventID").optionalBool()).
		set("template", new(yamlMap).set("enabled", withComment(rawScalar("false"), "keep the mappings and the privileges that you have")).node())
	return lineFormat(old, out)
}

// datedIndex splits an indexFormat around its date layout, which runs from the first "{" to the last "}" outside any variable.
var datedIndex = regexp.MustCompile(`(?s)^((?:\$\{[^}]*\}|[^{])*)\{((?:\$\{[^}]*\}|[^$])*)\}((?:\$\{[^}]*\}|[^}])*)$`)

func index(old *oldValue) *yaml.Node {
	fixed, format := old.field("index"), old.field("indexFormat")
	if format.text() == "" {
		return optionalString(fixed.literal())
	}
	if fixed.text() != "" {
		fixed.note("ignored as before, since indexFormat is set")
	}
	parts := datedIndex.FindStringSubmatch(format.text())
	if parts == nil || !datedIndex.MatchString(withSampleValues(format.text(), "x")) {
		if hasVariable(format.text()) {
			format.warn(`if the variable holds a date in braces, move that into the config as {{ .Timestamp.Format "2006-01-02" }}`)
		}
		return stringNode(format.text())
	}
	return stringNode(parts[1] + "{{ .Timestamp.Format " + strconv.Quote(parts[2]) + " }}" + parts[3])
}

func kafka(old *oldValue) (string, *yamlMap) {
	out := new(yamlMap).
		set("brokers", blockList(old.field("brokers").texts()...)).
		set("topic", optionalString(old.field("topic").literal())).
		set("createTopic", new(yamlMap).set("enabled", withComment(rawScalar("true"), "in place of the broker's auto-creation")).node()).
		set("key", stringNode("{{ .UID }}")).
		set("clientID", old.field("clientId").unchanged()).
		set("compression", old.field("compressionCodec").translate(map[string]string{
			"none": "", "gzip": "gzip", "snappy": "snappy", "lz4": "lz4", "zstd": "zstd",
		}))
	old.ignore("version") // the sink asks the broker

	sasl := old.field("sasl")
	credentials := setLogin(sasl, new(yamlMap).set("mechanism", sasl.field("mechanism").translate(map[string]string{
		"plain": "", "sha256": "scram-sha-256", "sha512": "scram-sha-512",
	})))
	usesSASL := sasl.field("enable").boolOr(true)
	if usesSASL {
		out.set("sasl", credentials.nodeEvenIfEmpty())
	} else if !credentials.empty() {
		sasl.warn("ignored as before, since enable is not true")
	}
	sasl.warnOfUnknownKeys()

	oldTLS := old.field("tls")
	enabled := oldTLS.field("enable").optionalBool()
	if settings := tls(oldTLS, new(yamlMap).set("enabled", enabled)); enabled != nil {
		out.set("tls", settings)
	} else if settings != nil {
		oldTLS.warn("ignored as before, since enable is not true")
	}
	if enabled == nil && usesSASL {
		out.set("tls", new(yamlMap).set("enabled", withComment(rawScalar("false"), "as before; sasl alone would turn it on")).node())
	}

	layout := old.layout()
	if avro := old.field("avro"); avro.field("schemaID").text() != "" && layout == nil {
		avro.fail("the kafka sink writes JSON and no Avro, so this receiver is left out")
	}
	return "kafka", out.set("layout", layout)
}
