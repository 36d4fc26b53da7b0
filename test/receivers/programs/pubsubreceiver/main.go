// Command pubsubreceiver reads and answers Pub/Sub's REST requests with Google's own protobuf types, and prints each message as a line of JSON.
package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func main() {
	http.HandleFunc("GET /v1/projects/{project}/topics/{topic}", func(w http.ResponseWriter, r *http.Request) {
		answer(w, &pubsubpb.Topic{Name: strings.TrimPrefix(r.URL.Path, "/v1/")})
	})
	http.HandleFunc("POST /v1/projects/{project}/topics/{topic}", publish)
	server := http.Server{Addr: os.Args[1], ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func publish(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, ":publish") {
		http.NotFound(w, r)
		return
	}
	var request pubsubpb.PublishRequest
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = protojson.Unmarshal(body, &request) // it refuses unknown fields
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var response pubsubpb.PublishResponse
	for i, message := range request.GetMessages() {
		if err := json.NewEncoder(os.Stdout).Encode(message); err != nil {
			log.Fatal(err)
		}
		response.MessageIds = append(response.MessageIds, strconv.Itoa(i))
	}
	answer(w, &response)
}

func answer(w http.ResponseWriter, message proto.Message) {
	_, _ = io.WriteString(w, protojson.Format(message)) // the client may have gone
}
