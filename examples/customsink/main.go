// Command customsink is the exporter with two types of sink: textpost and stdout.
package main

import (
	"example.com/exporter-examples/customsink/textpost"

	"event-exporter/app"
	"event-exporter/sinks/stdout"
)

func main() {
	app.Main(textpost.Type, stdout.Type)
}
